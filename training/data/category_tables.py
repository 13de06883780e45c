"""Learning each category's table of fraud rates, without letting a row see its own label."""

from collections.abc import Iterator

import numpy as np

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.inputs.categories import Categories
from fraudscore.inputs.dataset import Dataset
from training.data import folds

MIN_COUNT = 10  # A value seen fewer times is rare, and stays out of the artifact.
MAX_ENTRIES = 200_000  # For all categories together, at 24 bytes each. The commonest are kept.
PRIOR_FRAUDS = 5  # A value's rate is shrunk as if it had this many more frauds at the overall rate.
PERIODS = 12


def fit(data: Dataset, fitting: Flags, fold: Ints | None) -> tuple[Categories | None, Floats]:
    """The tables learnt from the `fitting` rows, and (n, categories) ratios to fit those rows with.

    Such a ratio comes from the other folds or, where `fold` is None, from the labels that were
    known when the row's period began.
    """
    places, rows = data.inputs.of_kind("category"), np.flatnonzero(fitting)
    ratios, tables, y = np.zeros((len(fitting), len(places))), [], data.y[rows]
    parts = list(_parts(data, rows, fold)) if places else []
    for i, j in enumerate(places):
        codes, entry, counts = np.unique(
            data.values[rows, j], return_inverse=True, return_counts=True
        )
        counts[np.isnan(codes)] = 0
        commonest = np.argsort(-counts, kind="stable")[: MAX_ENTRIES // len(places)]
        kept = np.sort(commonest[counts[commonest] >= MIN_COUNT])
        renumbered = np.zeros(len(codes), np.intp)
        renumbered[kept] = np.arange(1, len(kept) + 1)
        entry, size = renumbered[entry], len(kept) + 1
        tables.append(
            (
                np.append(0, codes[kept]),
                _ratios(entry, y, size),
                np.append(0, np.log2(counts[kept])),
            )
        )
        for source, target in parts:
            ratios[rows[target], i] = _ratios(entry[source], y[source], size)[entry[target]]
    return Categories.joined(tables) if tables else None, ratios


def _parts(data: Dataset, rows: Ints, fold: Ints | None) -> Iterator[folds.Fold]:
    if fold is not None:
        yield from ((fold[rows] != k, fold[rows] == k) for k in range(folds.FOLDS))
        return
    time, known, delay = data.time[rows], folds.known_from(data)[rows], folds.delay(data)
    period = np.arange(len(rows)) * PERIODS // len(rows)
    for k, start in zip(*np.unique(period, return_index=True), strict=True):
        yield (time < time[start] - delay) & (known <= time[start]), period == k


def _ratios(entry: Ints, y: Flags, size: int) -> Floats:
    frauds = np.bincount(entry[y], minlength=size)
    expected = np.bincount(entry, minlength=size) * (y.sum() / max(len(y), 1))
    return np.asarray(np.log2((frauds + PRIOR_FRAUDS) / (expected + PRIOR_FRAUDS)))
