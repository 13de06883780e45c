"""Fitting the Gaussian: a mean and a full covariance for each class, in closed form."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.errors import FraudscoreError
from fraudscore.scorers.gaussian import Gaussian
from training.data.splits import Split, slices
from training.evaluation.ranking import Ranking
from training.options import Options

SHRINKAGES = (0.0, 0.3, 0.7, 0.9, 0.97, 0.99, 0.997, 0.999, 1.0)
SINGULAR = 1e-12  # An eigenvalue this far below the largest is rounding error.


@dataclass(frozen=True, eq=False)
class Moments:
    """The count, mean and scatter of some rows. Those of several sets of rows can be pooled."""

    count: int
    mean: Floats  # (d,)
    scatter: Floats  # (d, d) the sum of the outer products of the deviations

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """`rows` are overwritten with their deviations."""
        # Measured from the first row, a constant column has no spread at all, not a rounding error.
        origin = rows[0].copy()
        rows -= origin
        shift = np.ones(len(rows)) @ rows / len(rows)
        rows -= shift
        return cls(len(rows), origin + shift, rows.T @ rows)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        counts = np.array([part.count for part in parts])
        offsets = np.array([part.mean for part in parts]) - parts[0].mean
        shift = counts @ offsets / counts.sum()
        between = ((offsets - shift).T * counts) @ (offsets - shift)
        return cls(
            int(counts.sum()), parts[0].mean + shift, between + sum(p.scatter for p in parts)
        )

    @property
    def covariance(self) -> Floats:
        return self.scatter / (self.count - 1)


@dataclass(frozen=True, eq=False)
class Classes:
    """Both classes on axes where legitimate rows are N(0, I) and frauds N(mean, diag(variance))."""

    centre: Floats  # (d,)
    axes: Floats  # (d, k)
    mean: Floats  # (k,)
    variance: Floats  # (k,)

    @classmethod
    def of(cls, legitimate: Moments, fraud: Moments, unit: Floats) -> Self:
        """From moments measured in multiples of `unit`."""
        gap = fraud.mean - legitimate.mean
        basis, spread = _basis(legitimate.covariance, fraud.covariance + np.outer(gap, gap))
        # The generalised eigenproblem makes both covariances diagonal at once.
        variance, rotation = eigh(basis.T @ fraud.covariance @ basis, np.diag(spread))
        variance[variance < SINGULAR * max(variance[-1], 1)] = 0
        axes = basis @ rotation
        return cls(legitimate.mean * unit, axes / unit[:, None], gap @ axes, variance)

    def gaussian(self, shrinkage: float) -> Gaussian:
        """The fraud covariance becomes shrinkage * legitimate + (1 - shrinkage) * fraud."""
        variance = shrinkage + (1 - shrinkage) * self.variance
        # The textbook model has no density where the frauds seen have no spread, as when they are
        # fewer than the features. There they are given the spread of the legitimate rows.
        variance[variance == 0] = 1
        # ln N(z; m, v) - ln N(z; 0, 1) = z^2 (1 - 1/v) / 2 + z m / v - (m^2 / v + ln v) / 2
        terms = (
            (1 - 1 / variance) / 2,
            self.mean / variance,
            -(self.mean**2 / variance + np.log(variance)).sum(keepdims=True) / 2,
        )
        return Gaussian(self.centre, self.axes, *(term / math.log(2) for term in terms))


def classes_of(split: Split) -> Classes:
    def features(rows: Ints) -> Floats:
        return split.for_gaussian(split.to_fit(rows))

    y, rows = split.data.y, np.flatnonzero(split.fitting)
    unit = units(features(rows[:: len(rows) // 20_000 + 1]))
    sides = ([Moments.of(features(r) / unit) for r in slices(split.fitting & c)] for c in (~y, y))
    legitimate, fraud = map(Moments.pooled, sides)
    return Classes.of(legitimate, fraud, unit)


def for_splits(splits: Sequence[Split], fold: Ints | None) -> list[Classes]:
    """The classes of each split. Where features are the same in all, each row is visited once."""
    if splits[0].encoder or fold is None:
        return on_threads(classes_of, splits)
    x, y = splits[0].data.values, splits[0].data.y
    unit = units(x)

    def moments(split: Split) -> list[list[Moments]]:
        return [
            [
                Moments.of(split.to_fit(r) / unit)
                for r in slices(split.testing & splits[-1].fitting & c)
            ]
            for c in (~y, y)
        ]

    folds = on_threads(moments, splits)

    def without(held_out: int) -> Classes:
        legitimate, fraud = (
            Moments.pooled([m for k, part in enumerate(folds) if k != held_out for m in part[side]])
            for side in (0, 1)
        )
        return Classes.of(legitimate, fraud, unit)

    return list(map(without, range(len(splits))))


def validate(
    splits: Sequence[Split], fitted: Sequence[Classes], tested: Flags, options: Options
) -> tuple[float, Floats]:
    """The shrinkage that ranks the tested rows best, and its scores of them."""
    shrinkages = SHRINKAGES if options.shrinkage == "auto" else (options.shrinkage,)
    y, place = splits[0].data.y[tested], tested.cumsum() - 1
    scores = np.empty((len(shrinkages), len(y)))

    def score(pair: tuple[Split, Classes]) -> None:
        # Every shrinkage has the same axes, so one pass over the rows scores them all.
        split, classes = pair
        terms = [(g.quadratic, g.linear, g.base) for g in map(classes.gaussian, shrinkages)]
        stacked = Gaussian(
            classes.centre, classes.axes, *map(np.column_stack, zip(*terms, strict=True))
        )
        for rows in slices(split.testing):
            scores[:, place[rows]] = stacked.score(split.for_gaussian(split.to_test(rows))).T

    on_threads(score, zip(splits, fitted, strict=True))
    merits = on_threads(
        lambda row: round(Ranking.of(row, y, options.fraud_rate).merit(), 9), scores
    )
    best = len(merits) - 1 - int(np.argmax(merits[::-1]))  # A tie goes to the steadier model.
    return shrinkages[best], scores[best].copy()


def units(x: Floats) -> Floats:
    """(d,) a power of two near each column's usual spread. Dividing by one loses no bits."""
    sample = x[:: max(len(x) // 1000, 1)]
    spreads = []
    for j, column in enumerate(np.abs(sample - np.median(sample, axis=0)).T):
        varied = column[column > 0]
        spreads.append(np.median(varied) if len(varied) else np.abs(x[:, j] - x[0, j]).max())
    powers: Floats = np.ldexp(1.0, np.frexp(spreads)[1] - 1)
    return powers


def on_threads[T](function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """For work that is too short, and shares too much memory, to hand to joblib's workers."""
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return list(pool.map(function, items))


def _basis(legitimate: Floats, fraud: Floats) -> tuple[Floats, Floats]:
    """(d, k) directions along which legitimate rows are uncorrelated, and their (k,) variances.

    `fraud` is the frauds' second moment about the legitimate mean. A direction in which no row
    varies, as from a constant or duplicated column, is dropped. Where only frauds vary, the
    legitimate rows are given a tenth of their spread.
    """
    spread = np.sqrt(np.where(legitimate.diagonal() > 0, legitimate.diagonal(), fraud.diagonal()))
    if not spread.any():
        raise FraudscoreError(
            "every feature is constant, or nearly: there is nothing to learn from"
        )
    standardise = np.eye(len(spread))[:, spread > 0] / spread[spread > 0]
    variance, directions = eigh(standardise.T @ legitimate @ standardise)
    directions = standardise @ directions
    flat = variance < SINGULAR * max(variance[-1], 1)
    still = directions[:, flat]
    reach, rotation = eigh(still.T @ fraud @ still)
    telling = reach > 100 * SINGULAR * max(np.trace(standardise.T @ fraud @ standardise), 1)
    basis = np.hstack([directions[:, ~flat], (still @ rotation)[:, telling]])
    return basis, np.concatenate([variance[~flat], reach[telling] / 100])
