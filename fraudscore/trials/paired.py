"""Precision and recall of two models on the same payments, with intervals for the differences.

The models agree on most payments, so a difference is known far better than either figure. Its
interval comes from a Bayesian bootstrap of the table of their joint decisions and the truth.
"""

from itertools import product

import numpy as np
from msgspec import Struct

from fraudscore.arrays import Floats

DRAWS = 4000
PRIOR = 0.5  # Jeffreys' prior. Without it, a cell that is empty so far could never fill.
TAILS = (0.025, 0.975)


class Interval(Struct, frozen=True):
    """A 95% interval."""

    low: float
    high: float


class Paired(Struct, frozen=True):
    """One figure of both models, in which only reported frauds count as frauds."""

    live: float | None
    trial: float | None
    difference: float | None = None  # The trial's figure less the live model's.
    interval: Interval | None = None  # Whatever the open payments turn out to be.
    interval_so_far: Interval | None = None  # If none of them turns out to be a fraud.


def precision_and_recall(frauds: Floats, legitimate: Floats, open_: Floats) -> list[Paired]:
    """From (2, 2) counts of payments, by whether the live model blocks and whether the trial does.

    The truth of an open payment is not known yet. Those that neither model blocks are left out.
    """
    # Each difference is at its least, and its most, when every cell is all fraud or has none.
    corners = np.array([(0, *rest) for rest in product((0, 1), repeat=3)]).reshape(-1, 2, 2)
    tables = np.stack([frauds + corners * open_, legitimate + (1 - corners) * open_])
    drawn = np.random.default_rng(0).gamma(tables[..., None] + PRIOR, size=(*tables.shape, DRAWS))
    found = []
    for so_far, draws in zip(_figures(*tables), _figures(*drawn), strict=True):
        live, trial = (None if np.isnan(each) else each for each in so_far[:, 0].tolist())
        if live is None or trial is None:
            found.append(Paired(live, trial))
            continue
        # An estimate at the edge of what is possible lies outside all the draws.
        low, high = np.quantile(draws[1] - draws[0], TAILS, axis=-1)
        low, high = np.fmin(low, so_far[1] - so_far[0]), np.fmax(high, so_far[1] - so_far[0])
        whole, first = (Interval(float(low[:n].min()), float(high[:n].max())) for n in (None, 1))
        found.append(Paired(live, trial, trial - live, whole, first))
    return found


@np.errstate(invalid="ignore")
def _figures(frauds: Floats, others: Floats) -> tuple[Floats, Floats]:
    """From (corners, 2, 2, ...) counts, precision and recall as (models, corners, ...)."""
    caught, alarms = (np.stack([n[:, 1].sum(1), n[:, :, 1].sum(1)]) for n in (frauds, others))
    return caught / (caught + alarms), caught / frauds.sum(axis=(1, 2))
