"""Making labelled rows ready to fit: in order, without blanks, and enough to validate."""

from dataclasses import replace

import msgspec
import numpy as np

from fraudscore.arrays import Flags, Ints
from fraudscore.errors import FraudscoreError
from fraudscore.inputs import times
from fraudscore.inputs.dataset import Dataset
from fraudscore.inputs.description import NUMERIC
from fraudscore.inputs.names import listing
from training.data import copies, folds
from training.gaussian.fitting import units


def in_time_order(data: Dataset) -> Dataset:
    """Sort by time, with ties in a fixed order. Of a repeated payment, keep the last row."""
    first = data.originals()
    last = np.empty_like(first)
    last[first] = np.arange(len(first))
    data = data.take(last[first == np.arange(len(first))])
    return data.take(np.lexsort((data.y, copies.hashes(data.values), data.time)))


def filled(data: Dataset) -> Dataset:
    """Each number that may be blank gets its column's median, now and in scoring.

    A time also learns whether it is on the calendar.
    """
    columns = list(data.inputs.columns)
    for j, column in enumerate(columns):
        if column.kind == "time" and data.time.min() >= times.CALENDAR:
            columns[j] = msgspec.structs.replace(column, least=times.CALENDAR)
        if column.fill is not None:
            if np.isnan(data.values[:, j]).all():
                raise FraudscoreError(
                    f"column {listing([column.name])} is empty in every row; --exclude it"
                )
            columns[j] = msgspec.structs.replace(
                column, fill=float(np.nanmedian(data.values[:, j]))
            )
    inputs = type(data.inputs)(tuple(columns), data.inputs.roles)
    # The encoder of raw payments fills them itself, because a history must see a blank amount.
    return replace(
        data, inputs=inputs, values=data.values if inputs.is_raw else inputs.filled(data.values)
    )


def fit_to_learn_from(data: Dataset) -> Flags:
    """(n,) all rows but the estimated frauds, unless those are most of the frauds.

    Some of them are the live model's surest false alarms, which the next one would learn as fraud.
    They still count in validation, and in the fraud rate.
    """
    guessed = np.zeros(len(data.y), bool) if data.estimated is None else data.y & data.estimated
    return ~guessed | bool(2 * guessed.sum() > data.y.sum())


def check(data: Dataset, first: Ints | None) -> None:
    if first is not None and min(counts := copies.distinct_counts(first, data.y)) < folds.MIN_ROWS:
        raise FraudscoreError(
            f"too few rows to validate: {counts[1]:,} different frauds and {counts[0]:,} different "
            f"legitimate rows, where {folds.MIN_ROWS} of each are needed"
        )
    numbers, x = data.inputs.of_kind(*NUMERIC), data.values
    if data.inputs.is_raw:
        x = data.inputs.filled(x)[:, numbers]
    if numbers and max(x.max(), -x.min()) / 1e50 > (unit := units(x)).min():
        reach = np.abs(x - np.median(x[:1000], axis=0)).max(axis=0)
        if wild := [data.inputs.names[numbers[j]] for j in np.flatnonzero(reach / 1e50 > unit)]:
            raise FraudscoreError(
                f"column {listing(wild)} has a value over 1e50 times its usual spread; "
                "if it stands for a missing value, make it a blank"
            )
