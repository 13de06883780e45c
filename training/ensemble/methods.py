"""The ensemble methods. Each draws its members' rows, and names the learner that fits one.

EasyEnsemble is from Liu, Wu and Zhou (2009); RUSBoost from Seiffert et al. (2010); UnderBagging
from Barandela et al. (2003). Members are pooled by their mean margin, not by a vote, so that the
result can rank.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.errors import FraudscoreError
from fraudscore.scorers.nodes import MAX_LEAVES
from fraudscore.scorers.trees import Trees
from training.ensemble import conversion
from training.gaussian.fitting import units


class Sample(NamedTuple):
    """The rows that one member is fitted on, and their weights."""

    rows: Ints
    weight: Floats | None = None


@dataclass(frozen=True)
class Recipe:
    """How one method draws, fits and converts the members of its ensemble."""

    members: int
    # (the frauds, the legitimate rows from most to least like a fraud, generator) -> one sample
    draw: Callable[[Ints, Ints, np.random.Generator], Sample]
    learn: Callable[[Floats, Flags, Floats | None, int], Any]  # (x, y, weight, seed) -> estimator
    convert: Callable[[Any], Trees]

    def sample(self, frauds: Ints, legitimate: Ints, seed: int, member: int) -> tuple[Sample, int]:
        """One member's rows, and the seed of its learner."""
        random = np.random.default_rng([seed, member])
        return self.draw(frauds, legitimate, random), (seed * 300 + member) % (2**31 - 2)

    def fit_member(self, x: Floats, y: Flags, weight: Floats | None, seed: int) -> Trees:
        # scikit-learn never splits values within 1e-7 of each other, and works in float32.
        unit = units(x)
        trees = self.convert(self.learn(np.clip(x / unit, -1e30, 1e30), y, weight, seed))
        return replace(trees, threshold=trees.threshold * unit[trees.feature])


def _guided(frauds: Ints, legitimate: Ints, random: np.random.Generator) -> Sample:
    """Our departure from EasyEnsemble, whose balanced random subsets almost never hold the
    legitimate rows that look like fraud. Those are drawn more often, and weighted down to match."""
    size = np.clip(10 * len(frauds), 12_000, 200_000)
    rank = np.arange(1, len(legitimate) + 1)
    chance = np.minimum(1, (np.minimum(1, size / (5 * rank)) + size / len(legitimate)) / 2)
    drawn = random.random(len(legitimate)) < chance
    weight = np.concatenate([np.full(len(frauds), 3.0), 1 / chance[drawn]])
    return Sample(np.concatenate([frauds, legitimate[drawn]]), weight)


def _balanced(
    frauds: Ints, legitimate: Ints, random: np.random.Generator, *, replace: bool = False
) -> Sample:
    size = min(len(frauds), len(legitimate))
    return Sample(np.concatenate([frauds, random.choice(np.sort(legitimate), size, replace)]))


def _everything(frauds: Ints, legitimate: Ints, _random: np.random.Generator) -> Sample:
    return Sample(np.sort(np.concatenate([frauds, legitimate])))


def _lightgbm(x: Floats, y: Flags, weight: Floats | None, seed: int) -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise FraudscoreError(
            f"LightGBM needs the OpenMP runtime ({error}); install the package libgomp1 "
            "(on macOS, libomp), or choose another --method"
        ) from None
    # A third of the members split at random, which helps where labels are noisy. Such splits gain
    # less, so these members see more features and take longer steps.
    at_random = seed % 3 == 1
    step, bins = (0.15, 127) if y.sum() >= 2000 else (0.1, 63)  # Many frauds bear a closer fit.
    parameters = {
        "objective": "binary",
        "num_leaves": 16,  # One word of the scorer's tables.
        "learning_rate": 2 * step if at_random else step,
        "feature_fraction": 0.8 if at_random else 0.6,
        "lambda_l2": 5,
        "min_data_in_leaf": 10,
        "max_delta_step": 3,
        "min_child_weight": 1,
        "max_bin": bins,
        "bin_construct_sample_cnt": max(len(y) // 2, 2000),  # Sorting them takes a fifth of a fit.
        "extra_trees": at_random,
        "seed": seed,
        # Members run side by side, and one thread each gives the same trees on any worker.
        "num_threads": 1,
        "force_col_wise": True,
        "enable_bundle": False,
        "verbose": -1,
    }
    data = lightgbm.Dataset(x, y.astype(np.float32), weight=weight)
    return lightgbm.train(parameters, data, num_boost_round=128, keep_training_booster=True)


def _adaboost(x: Floats, y: Flags, _weight: Floats | None, seed: int) -> Any:
    from sklearn.ensemble import AdaBoostClassifier

    return _boost(
        AdaBoostClassifier(_learner(max_depth=2), n_estimators=15, random_state=seed), x, y
    )


def _rusboost(x: Floats, y: Flags, _weight: Floats | None, seed: int) -> Any:
    from imblearn.ensemble import RUSBoostClassifier

    # At the library's rate of 1, a round is soon no better than chance and boosting stops.
    tree = _learner(max_depth=2)
    return _boost(
        RUSBoostClassifier(tree, n_estimators=50, learning_rate=0.1, random_state=seed), x, y
    )


def _boost(model: Any, x: Floats, y: Flags) -> Any:
    try:
        return model.fit(x, y)
    except ValueError as error:
        raise FraudscoreError(
            f"boosting failed on these rows; try --method guided ({error})"
        ) from None


def _tree(x: Floats, y: Flags, _weight: Floats | None, seed: int) -> Any:
    # The published trees are grown in full. The cap bounds the artifact and the time to score.
    return _learner(max_leaf_nodes=MAX_LEAVES, random_state=seed).fit(x, y)


def _learner(**settings: int) -> Any:
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(**settings)


METHODS = {
    "guided": Recipe(6, _guided, _lightgbm, conversion.from_lightgbm),
    "easy-ensemble": Recipe(10, _balanced, _adaboost, conversion.from_adaboost),
    "rusboost": Recipe(1, _everything, _rusboost, conversion.from_adaboost),
    "underbagging": Recipe(
        50, partial(_balanced, replace=True), _tree, conversion.from_decision_tree
    ),
    "undersampling": Recipe(1, _balanced, _adaboost, conversion.from_adaboost),
}
