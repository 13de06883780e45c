"""Fitting an ensemble, and deciding by validation whether the noise filter stays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import msgspec
import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.errors import FraudscoreError
from fraudscore.records import FilterReport
from fraudscore.scorers.trees import Trees
from training.data.folds import FOLDS
from training.ensemble import conversion, noise_filter
from training.ensemble.methods import METHODS, Recipe
from training.ensemble.noise_filter import Verdict
from training.evaluation.ranking import Ranking
from training.gaussian.fitting import Classes, FoldedClasses
from training.options import Options


@dataclass(frozen=True, eq=False)
class Plan:
    """The rows that one ensemble is fitted on."""

    frauds: Ints
    legitimate: Ints  # From most to least like a fraud.

    @classmethod
    def ranked(cls, x: Floats, y: Flags, training: Flags, classes: Classes) -> "Plan":
        guide = classes.gaussian(1.0)
        scores = np.concatenate([guide.score(x[i : i + 4096]) for i in range(0, len(x), 4096)])
        legitimate = np.flatnonzero(training & ~y)
        # In float32 the order does not hang on the last bits, which vary with the column order.
        order = np.argsort(-scores[legitimate].astype(np.float32), kind="stable")
        return cls(np.flatnonzero(training & y), legitimate[order])

    def without(self, verdict: Verdict) -> "Plan":
        return replace(self, frauds=np.setdiff1d(self.frauds, verdict.noise))


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The trees fitted on all the rows, with what validation found."""

    trees: Trees
    out_of_fold: Floats  # (n,) raw scores
    filter: FilterReport


def fit_many(
    x: Floats, y: Flags, plans: Sequence[Plan], features: Sequence[str], recipe: Recipe, seed: int
) -> list[Trees]:
    """One ensemble for each plan. All their members are joblib tasks that carry their own rows."""
    # The learners' random choices go by position, and the order of a file's columns must not count.
    columns = np.argsort([name.casefold() for name in features])

    def tasks() -> Iterator[Any]:
        for plan in plans:
            for (rows, weight), member_seed in recipe.samples(plan.frauds, plan.legitimate, seed):
                yield delayed(recipe.fit_member)(x[rows][:, columns], y[rows], weight, member_seed)

    results = Parallel(n_jobs=-1, prefer="threads", return_as="generator", batch_size=1)(tasks())
    fitted = iter(
        list(tqdm(results, "Members", len(plans) * recipe.members, leave=False, disable=None))
    )
    ensembles = [
        conversion.join(list(islice(fitted, recipe.members)), 1 / recipe.members) for _ in plans
    ]
    return [replace(t, feature=np.where(t.feature >= 0, columns[t.feature], -1)) for t in ensembles]


def fit(
    x: Floats,
    y: Flags,
    fold: Ints,
    guides: FoldedClasses,
    features: Sequence[str],
    options: Options,
    progress: Callable[[str], None],
) -> Ensemble:
    recipe = METHODS[str(options.method)]
    in_folds = replace(recipe, members=-(-recipe.members // 2)) if options.halve_folds else recipe

    def validate(plans: Sequence[Plan]) -> tuple[Floats, Ranking]:
        scores = np.empty(len(y))
        ensembles = fit_many(x, y, plans[:FOLDS], features, in_folds, options.seed)
        tasks = (delayed(trees.score)(x[fold == k]) for k, trees in enumerate(ensembles))
        for k, part in enumerate(Parallel(n_jobs=-1, require="sharedmem")(tasks)):
            scores[fold == k] = part
        return scores, Ranking.of(scores, y, options.fraud_rate)

    # The rows outside each fold and, last, all the rows.
    masks = [fold != k for k in range(FOLDS + 1)]
    classes = [*guides.without, guides.whole]
    plans = [Plan.ranked(x, y, mask, c) for mask, c in zip(masks, classes, strict=True)]
    filtered, report = _filter(x, y, masks, plans, options, progress)

    progress(f"Validating the {options.method} ensemble")
    scores, plain = validate(plans)
    if filtered:
        progress("Validating it with the noise filter")
        filtered_scores, cleaned = validate(filtered)
        used = options.knn != "auto" or cleaned.merit() > plain.merit()
        report = msgspec.structs.replace(
            report, used=used, filtered=cleaned.areas, unfiltered=plain.areas
        )
        if used:
            plans, scores = filtered, filtered_scores
    progress("Fitting the ensemble")
    (trees,) = fit_many(x, y, plans[FOLDS:], features, recipe, options.seed)
    return Ensemble(trees, scores, report)


def _filter(
    x: Floats,
    y: Flags,
    masks: Sequence[Flags],
    plans: Sequence[Plan],
    options: Options,
    progress: Callable[[str], None],
) -> tuple[list[Plan], FilterReport]:
    """The plans without their noise (none where the filter is not tried), and a report."""
    if options.knn == "off":
        return [], FilterReport(False, "it is turned off")
    if options.knn == "auto" and int(y.sum()) * len(y) > noise_filter.MAX_AUTO_PAIRS:
        return [], FilterReport(False, "exact search is slow at this size; --knn 5 forces it")
    k = noise_filter.DEFAULT_K if options.knn == "auto" else options.knn
    progress(f"Finding each fraud's {k} nearest neighbours")
    tasks = (delayed(noise_filter.examine)(x, y, mask, k) for mask in masks)
    verdicts = Parallel(n_jobs=-1, prefer="threads")(tasks)
    filtered = [plan.without(verdict) for plan, verdict in zip(plans, verdicts, strict=True)]
    counts = k, verdicts[-1].safe, verdicts[-1].borderline, len(verdicts[-1].noise)
    if (fewest := min(len(plan.frauds) for plan in filtered)) >= noise_filter.MIN_FRAUDS:
        return filtered, FilterReport(False, None, *counts)
    problem = f"would leave too few frauds: {fewest} of the {noise_filter.MIN_FRAUDS} a fit needs"
    if options.knn != "auto":
        raise FraudscoreError(f"the noise filter {problem}; use a larger --knn, or --knn off")
    return [], FilterReport(False, f"it {problem}", *counts)
