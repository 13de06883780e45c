"""Turning the columns of a V2 request into the values that a model reads."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import UNSET

from app.codecs.payments import ID_RULE, Payments
from app.codecs.raw_payments import coded, seconds
from app.codecs.v2.columns import Columns
from app.codecs.v2.tensors import Array, invalid
from app.errors import InvalidError
from fraudscore.answers import Id
from fraudscore.arrays import Floats
from fraudscore.errors import RowError
from fraudscore.inputs.description import NUMERIC, Inputs
from fraudscore.inputs.names import is_id

SLICE = 1000  # Rows that are scored before other requests get a turn.


def slices(inputs: Inputs, columns: Columns, key: str | None) -> Iterator[Payments]:
    """The payments in the columns. Ids and amounts are read only if `key` is given."""
    values, sent = _raw(inputs, columns) if inputs.is_raw else (floats(inputs, columns), [])
    keys, money = (ids(inputs, columns, key), amounts(inputs, columns)) if key else ([], [])
    for start in range(0, max(columns.rows, 1), SLICE):
        part = slice(start, start + SLICE)
        yield values[part], keys[part], money[part], sent[part]


def _raw(inputs: Inputs, columns: Columns) -> tuple[Floats, list[Any]]:
    """The values of raw payments, and each row's text and time as they were sent."""
    values, sent = np.empty((columns.rows, len(inputs.names))), []
    for j, (column, array) in enumerate(
        zip(inputs.columns, columns.need(inputs.names), strict=True)
    ):
        if column.kind in NUMERIC:
            values[:, j] = _numbers(column.name, array)
            if (
                bad := np.isinf(values[:, j])
                if column.accepts_blanks
                else ~np.isfinite(values[:, j])
            ).any():
                raise RowError(int(bad.argmax()), column.name, "must be a finite number")
            continue
        if column.kind != "category" and array.dtype.kind == "f" and array.itemsize < 8:
            raise invalid(f"{column.name} would lose digits as FP32; send it as BYTES or INT64")
        sent.append([None if cell != cell else cell for cell in array.tolist()])
        for row, cell in enumerate(sent[-1]):
            try:
                values[row, j] = seconds(inputs, cell) if column.kind == "time" else coded(cell)
            except InvalidError as error:
                raise error.in_row(row) from None
    return values, list(zip(*sent, strict=True))


def floats(inputs: Inputs, columns: Columns) -> Floats:
    """The (n, d) values of the inputs, with NaN for a null."""
    if columns.matrix is not None:
        return _numbers("the tensor", inputs.by_position(columns.matrix, columns.order))
    return np.column_stack(
        list(map(_numbers, inputs.names, columns.need(inputs.names), strict=True))
    )


def ids(inputs: Inputs, columns: Columns, key: str) -> list[Id]:
    """Each row's id: from the tensor `id`, or else made from the request's."""
    if (column := columns.get(inputs.roles.id)) is None and (column := columns.get("id")) is None:
        return [key] if columns.rows == 1 else [f"{key}:{row}" for row in range(columns.rows)]
    sent = column.tolist()
    for row, value in enumerate(sent):
        if isinstance(value, float | bool) or not is_id(str(value)):
            raise invalid(f"row {row}: {ID_RULE}")
    return [UNSET if value is None else value for value in sent]


def amounts(inputs: Inputs, columns: Columns) -> list[float | None]:
    """Only the log uses these, so they refuse no payment."""
    if (column := columns.get(inputs.roles.amount)) is None or _has_text(column):
        return [None] * columns.rows
    return [a if math.isfinite(a) else None for a in column.astype(np.float64).tolist()]


def _numbers(name: str, array: Array) -> Floats:
    if _has_text(array):
        raise invalid(f"{name} must hold numbers, as FP64, FP32 or integers; found BYTES")
    if array.dtype == np.float64:
        return array
    with np.errstate(all="ignore"):  # Some bit patterns of NaN raise a warning.
        return array.astype(np.float64)


def _has_text(array: Array) -> bool:
    return array.dtype == object and any(isinstance(value, str) for value in array.flat)
