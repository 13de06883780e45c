"""Fitting an ensemble, and deciding by validation whether the noise filter stays."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, product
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
    def ranked(cls, split: Split, classes: Classes) -> Plan:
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


def fit_many(
    plans: Sequence[Plan], recipe: Recipe, seed: int, chosen: slice = slice(None)
) -> Iterator[Trees]:
    """For each plan, the mean of the chosen members. Each is a joblib task with its own rows."""
    members = range(recipe.members)[chosen]
    # The learners' random choices go by position, and the order of a file's columns must not count.
    columns = np.argsort([name.casefold() for name in plans[0].split.names], kind="stable")

    def tasks() -> Iterator[Any]:
        for plan, member in product(plans, members):
            (rows, weight), own_seed = recipe.sample(plan.frauds, plan.legitimate, seed, member)
            x, y = plan.split.to_fit(rows)[:, columns], plan.split.data.y[rows]
            yield delayed(recipe.fit_member)(x, y, weight, own_seed)

    results = Parallel(n_jobs=-1, prefer="threads", return_as="generator", batch_size=1)(tasks())
    fitted = tqdm(results, "Members", len(plans) * len(members), leave=False, disable=None)
    for parts in batched(fitted, len(members), strict=True):
        trees = conversion.join(parts, 1 / len(members))
        yield replace(trees, feature=np.where(trees.feature >= 0, columns[trees.feature], -1))


def fit(
    splits: Sequence[Split],
    guides: Sequence[Classes],
    tested: Flags,
    options: Options,
    progress: Callable[[str], None],
) -> Ensemble:
    """The last split is of all the rows, and the others validate.

    Further members change a score little, so to save time the folds fit a third of the members,
    and the first sixth decides on the filter.
    """
    recipe, y = METHODS[str(options.method)], splits[0].data.y[tested]
    sixth, third = math.ceil(recipe.members / 6), math.ceil(recipe.members / 3)

    def out_of_fold(choices: Sequence[Sequence[Plan]], members: slice) -> Floats:
        """(len(choices), tested rows), where each choice has a plan for each split."""
        scores = np.empty((len(choices), len(tested)))
        folds = [(i, plan) for i, plans in enumerate(choices) for plan in plans[:-1]]

        def test(work: tuple[tuple[int, Plan], Trees]) -> None:
            (i, plan), trees = work
            scores[i, plan.split.testing] = in_slices(
                lambda rows: trees.score(plan.split.to_test(rows)), plan.split.testing
            )

        ensembles = fit_many([plan for _, plan in folds], recipe, options.seed, members)
        on_threads(test, zip(folds, ensembles, strict=True))
        return scores[:, tested]

    plans = on_threads(lambda pair: Plan.ranked(*pair), zip(splits, guides, strict=True))
    filtered, report = _filter(plans, options, progress)

    progress(f"Validating the {options.method} ensemble")
    scores, *others = out_of_fold([plans, filtered] if filtered else [plans], slice(sixth))
    if filtered:
        plain, cleaned = (Ranking.of(s, y, options.fraud_rate) for s in (scores, *others))
        used = options.knn != "auto" or cleaned.merit() > plain.merit()
        report = msgspec.structs.replace(
            report, used=used, filtered=cleaned.areas, unfiltered=plain.areas
        )
        if used:
            plans, scores = filtered, others[0]
    if third > sixth:
        (more,) = out_of_fold([plans], slice(sixth, third))
        scores = (sixth * scores + (third - sixth) * more) / third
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
