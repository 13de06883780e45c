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
from training.data.splits import Split, in_slices
from training.ensemble import conversion, noise_filter
from training.ensemble.methods import METHODS, Recipe
from training.evaluation.ranking import Ranking
from training.gaussian.fitting import Classes, on_threads
from training.options import Options


@dataclass(frozen=True, eq=False)
class Plan:
    """The rows that one ensemble is fitted on."""

    split: Split
    frauds: Ints
    legitimate: Ints  # From most to least like a fraud.

    @classmethod
    def ranked(cls, split: Split, classes: Classes) -> "Plan":
        guide, chosen = classes.gaussian(1.0), split.fitting & ~split.data.y
        scores = in_slices(lambda rows: guide.score(split.for_gaussian(split.to_fit(rows))), chosen)
        # In float32 the order does not hang on the last bits, which vary with the column order.
        order = np.argsort(-scores.astype(np.float32), kind="stable")
        return cls(
            split, np.flatnonzero(split.fitting & split.data.y), np.flatnonzero(chosen)[order]
        )


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The trees fitted on all the rows, with what validation found."""

    trees: Trees
    out_of_fold: Floats  # The raw scores of the tested rows.
    filter: FilterReport


def fit_many(plans: Sequence[Plan], recipe: Recipe, seed: int) -> list[Trees]:
    """One ensemble for each plan. All their members are joblib tasks that carry their own rows."""
    # The learners' random choices go by position, and the order of a file's columns must not count.
    columns = np.argsort([name.casefold() for name in plans[0].split.names], kind="stable")

    def tasks() -> Iterator[Any]:
        for plan in plans:
            for (rows, weight), member_seed in recipe.samples(plan.frauds, plan.legitimate, seed):
                x, y = plan.split.to_fit(rows)[:, columns], plan.split.data.y[rows]
                yield delayed(recipe.fit_member)(x, y, weight, member_seed)

    results = Parallel(n_jobs=-1, prefer="threads", return_as="generator", batch_size=1)(tasks())
    fitted = iter(
        list(tqdm(results, "Members", len(plans) * recipe.members, leave=False, disable=None))
    )
    ensembles = [
        conversion.join(list(islice(fitted, recipe.members)), 1 / recipe.members) for _ in plans
    ]
    return [replace(t, feature=np.where(t.feature >= 0, columns[t.feature], -1)) for t in ensembles]


def fit(
    splits: Sequence[Split],
    guides: Sequence[Classes],
    tested: Flags,
    options: Options,
    progress: Callable[[str], None],
) -> Ensemble:
    """The last split is of all the rows, and the others validate."""
    recipe, y = METHODS[str(options.method)], splits[0].data.y
    in_folds = replace(recipe, members=-(-recipe.members // 2)) if options.halve_folds else recipe

    def validate(plans: Sequence[Plan]) -> tuple[Floats, Ranking]:
        scores = np.empty(len(y))

        def test(pair: tuple[Split, Trees]) -> None:
            split, trees = pair
            scores[split.testing] = in_slices(
                lambda r: trees.score(split.to_test(r)), split.testing
            )

        on_threads(test, zip(splits, fit_many(plans[:-1], in_folds, options.seed), strict=False))
        return scores[tested], Ranking.of(scores[tested], y[tested], options.fraud_rate)

    plans = on_threads(lambda pair: Plan.ranked(*pair), zip(splits, guides, strict=True))
    filtered, report = _filter(plans, options, progress)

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
    (trees,) = fit_many(plans[-1:], recipe, options.seed)
    return Ensemble(trees, scores, report)


def _filter(
    plans: Sequence[Plan], options: Options, progress: Callable[[str], None]
) -> tuple[list[Plan], FilterReport]:
    """The plans without their noise (none where the filter is not tried), and a report."""
    y = plans[0].split.data.y
    if options.knn == "off":
        return [], FilterReport(False, "it is turned off")
    if options.knn == "auto" and int(y.sum()) * len(y) > noise_filter.MAX_AUTO_PAIRS:
        return [], FilterReport(False, "exact search is slow at this size; --knn 5 forces it")
    k = noise_filter.DEFAULT_K if options.knn == "auto" else options.knn
    progress(f"Finding each fraud's {k} nearest neighbours")

    def tasks() -> Iterator[Any]:
        for split in (plan.split for plan in plans):
            rows = np.flatnonzero(split.fitting)
            yield delayed(noise_filter.examine)(split.for_gaussian(split.to_fit(rows)), y[rows], k)

    found = Parallel(n_jobs=-1, prefer="threads", pre_dispatch="n_jobs")(tasks())
    filtered = [replace(p, frauds=p.frauds[~f.is_noise]) for p, f in zip(plans, found, strict=True)]
    counts = k, found[-1].safe, found[-1].borderline, int(found[-1].is_noise.sum())
    if (fewest := min(len(plan.frauds) for plan in filtered)) >= noise_filter.MIN_FRAUDS:
        return filtered, FilterReport(False, None, *counts)
    problem = f"would leave too few frauds: {fewest} of the {noise_filter.MIN_FRAUDS} a fit needs"
    if options.knn != "auto":
        raise FraudscoreError(f"the noise filter {problem}; use a larger --knn, or --knn off")
    return [], FilterReport(False, f"it {problem}", *counts)
