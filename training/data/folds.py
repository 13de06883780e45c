"""Choosing which rows each validation model is fitted on, and which it is tested on."""

import numpy as np

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.errors import FraudscoreError
from fraudscore.inputs import times
from fraudscore.inputs.dataset import Dataset

FOLDS = 5
FORWARD_SHARES = (0.5, 2 / 3, 5 / 6)  # The share of the settled rows that each fold fits on.
MIN_ROWS = 5  # Of each class, to fit or to test.

Fold = tuple[Flags, Flags]  # The rows to fit on, and the rows to test on.


def assign(first: Ints, y: Flags, seed: int) -> Ints:
    """(n,) stratified random folds, with all copies of a row in one. `first` marks the copies."""
    has = np.zeros((2, len(y)), bool)
    has[y.astype(np.intp), first] = True
    # Groups that hold both classes are dealt between the others, so each class gets a full round.
    strata = (has[1] & ~has[0], has[1] & has[0], has[0] & ~has[1])
    random = np.random.default_rng(seed)
    groups = np.concatenate([random.permutation(np.flatnonzero(stratum)) for stratum in strata])
    fold = np.empty(len(y), np.int8)
    fold[groups] = np.arange(len(groups)) % FOLDS
    return fold[first]


def forward(data: Dataset) -> list[Fold]:
    """Three periods of rows in time order, each tested by what could be known when it began."""
    time, known, days = data.time, known_from(data), delay(data) / times.DAY
    old_enough = int(time.searchsorted(time[-1] - delay(data), "right"))
    starts = [time[int(share * old_enough)] + delay(data) for share in FORWARD_SHARES]
    folds = [
        ((time < start - delay(data)) & (known <= start), (time >= start) & (time < stop))
        for start, stop in zip(starts, [*starts[1:], np.inf], strict=True)
    ]
    fitted, tested = data.y[folds[0][0]], data.y[time >= starts[0]]
    span = (time[-1] - time[0]) / times.DAY
    if (
        span < 2 * days
        or min(np.sum(y == side) for y in (fitted, tested) for side in (0, 1)) < MIN_ROWS
    ):
        raise FraudscoreError(
            f"too short a period to validate: the rows span {span:.3g} days, from "
            f"{times.as_text(time[0])} to {times.as_text(time[-1])}. With a label delay of "
            f"{days:.3g} days, that leaves {fitted.sum():,} frauds to fit on and {tested.sum():,} "
            f"to test on. It takes a span of twice the delay, and {MIN_ROWS} frauds and legitimate "
            "rows on each side. Give more rows or, if frauds are known sooner, --label-delay"
        )
    return [fold for fold in folds if fold[1].any()]


def delay(data: Dataset) -> float:
    """The seconds after which a payment with no report can be taken for legitimate."""
    if data.inputs.roles.reported and len(waits := (known_from(data) - data.time)[data.y]):
        return max(float(np.quantile(waits, 0.9)), 0.0)
    return data.inputs.roles.label_delay * times.DAY


def known_from(data: Dataset) -> Floats:
    """(n,) when each fraud was reported, and for any other row its own time."""
    assert data.known is not None
    return np.where(np.isfinite(data.known), data.known, data.time)
