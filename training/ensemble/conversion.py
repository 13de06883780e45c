"""Converting the training libraries' trees to the flat format."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fraudscore.arrays import Floats
from fraudscore.scorers.trees import Trees

_LIGHTGBM_ZERO = float(np.float32(1e-35))


def join(parts: Sequence[Trees], weight: float = 1.0) -> Trees:
    """Trees whose score is `weight` times the sum of the parts' scores."""
    starts = np.cumsum([0] + [len(part.value) for part in parts[:-1]])

    def moved(name: str) -> Any:
        return np.concatenate([getattr(p, name) + at for p, at in zip(parts, starts, strict=True)])

    return Trees(
        moved("roots"),
        np.concatenate([part.feature for part in parts]),
        np.concatenate([part.threshold for part in parts]),
        moved("left"),
        moved("right"),
        np.concatenate([part.value for part in parts]) * weight,
    )


def from_lightgbm(booster: Any) -> Trees:
    """The booster's margin. Its text form is read, which is five times as quick as its JSON."""
    lines = defaultdict(list)
    for line in booster.model_to_string().splitlines():
        name, _, numbers = line.partition("=")
        lines[name].append(numbers)

    def column(name: str) -> Floats:
        return np.array(" ".join(lines[name]).split(), np.float64)

    # A tree's splits are numbered from 0 and its leaves from -1 down. Here the leaves follow.
    splits = column("num_leaves").astype(np.int64) - 1
    sizes = 2 * splits + 1
    roots = sizes.cumsum() - sizes
    is_split = np.arange(sizes.sum()) < np.repeat(roots + splits, sizes)
    feature, left, right = np.full((3, sizes.sum()), -1)
    threshold, value, rows = np.zeros((3, sizes.sum()))
    feature[is_split], threshold[is_split] = column("split_feature"), column("threshold")
    value[~is_split] = column("leaf_value")
    rows[~is_split & np.repeat(splits > 0, sizes)] = np.array(
        [n for line in lines["leaf_count"] if " " in line for n in line.split()], np.float64
    )
    for children, name in ((left, "left_child"), (right, "right_child")):
        child = column(name)
        children[is_split] = np.repeat(roots, splits) + np.where(
            child < 0, np.repeat(splits, splits) - child - 1, child
        )
    # LightGBM reads this very value as 0, which goes right.
    threshold[threshold == -_LIGHTGBM_ZERO] = np.nextafter(-_LIGHTGBM_ZERO, -1)
    return _with_split_values(Trees(roots, feature, threshold, left, right, value), rows)


def from_adaboost(model: Any) -> Trees:
    """The `decision_function` of AdaBoost or RUSBoost: twice the weighted mean vote of -1 or 1."""
    votes = [
        _from_sklearn(
            estimator.tree_, weight * (2.0 * estimator.tree_.value[:, 0].argmax(axis=1) - 1)
        )
        for estimator, weight in zip(model.estimators_, model.estimator_weights_, strict=False)
    ]
    return join(votes, 2 / model.estimator_weights_.sum())


def from_decision_tree(model: Any) -> Trees:
    """The tree's probability of fraud."""
    return _from_sklearn(model.tree_, model.tree_.value[:, 0, 1])


def _from_sklearn(tree: Any, value: Floats) -> Trees:
    left, right = tree.children_left, tree.children_right
    feature = np.where(left >= 0, tree.feature, -1)
    trees = Trees(np.zeros(1, np.int64), feature, _before_cast(tree.threshold), left, right, value)
    return _with_split_values(trees, tree.weighted_n_node_samples)


def _with_split_values(trees: Trees, rows: Floats) -> Trees:
    """Give each split the mean of the leaves below it, weighted by their `rows`."""
    known = trees.feature < 0
    totals = np.array([trees.value, np.ones(len(rows))]) * np.maximum(rows, 1e-300)
    while len(ready := np.flatnonzero(~known & known[trees.left] & known[trees.right])):
        totals[:, ready] = totals[:, trees.left[ready]] + totals[:, trees.right[ready]]
        known[ready] = True
    return replace(trees, value=np.where(trees.feature < 0, trees.value, totals[0] / totals[1]))


def _before_cast(threshold: Floats) -> Floats:
    """The largest float64 x for which float32(x) <= threshold, which is scikit-learn's test."""
    below = threshold.astype(np.float32)
    below = np.where(below > threshold, np.nextafter(below, np.float32(-np.inf)), below)
    halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))
