"""Giving one model the payments that were read for another."""

import math
from collections.abc import Sequence
from typing import Any

from fraudscore.arrays import Floats
from fraudscore.inputs.categories import code
from fraudscore.inputs.description import NUMERIC, TEXTUAL, Inputs
from fraudscore.inputs.names import fold, listing, positions


class Conversion:
    """Turns values of the inputs `source` into values of `target`, which `lacking` must allow.

    >>> import numpy as np
    >>> Conversion(Inputs.numbers("abc"), Inputs.numbers("CA")).values(np.array([[1.0, 2, 3]]))
    array([[3., 1.]])
    """

    def __init__(self, source: Inputs, target: Inputs) -> None:
        self._places = positions(target.names, source.names)
        numbers = source.of_kind(*NUMERIC)
        self._to_code = [j for j in target.of_kind(*TEXTUAL) if self._places[j] in numbers]
        self._is_same = self._places == list(range(len(source.names))) and not self._to_code
        texts = [j for j in range(len(source.names)) if j not in numbers]
        self._texts = [  # Each one's place among the source's values, and among its text.
            (place, texts.index(place) if place in texts else None)
            for place, column in zip(self._places, target.columns, strict=True)
            if column.kind not in NUMERIC
        ]

    def values(self, values: Floats) -> Floats:
        if self._is_same:
            return values
        values = values.take(self._places, axis=1)
        for j in self._to_code:
            values[:, j] = [code(as_text(number)) for number in values[:, j].tolist()]
        return values

    def sent(self, values: Floats, sent: Sequence[Any], rows: list[int]) -> list[list[Any]]:
        """For some of the source's rows, the target's inputs that are not numbers, as they came."""
        return [
            [as_text(float(values[i, j])) if k is None else sent[i][k] for j, k in self._texts]
            for i in rows
        ]


def as_text(number: float) -> str | None:
    """A number as a model that reads it as a category would have been sent it."""
    return None if math.isnan(number) else str(number).removesuffix(".0")


def lacking(source: Inputs, target: Inputs) -> str | None:
    """What `target` needs that values of `source` do not hold, if anything."""
    if missing := target.lacking_in(source.names):
        return listing(missing)
    kinds = {fold(column.name): column.kind for column in source.columns}
    for column in target.columns:
        kind = kinds[fold(column.name)]
        if kind not in (column.kind, "number") and {kind, column.kind} != set(TEXTUAL):
            return f"{listing([column.name])} as a {column.kind}"
        if kind == "number" and column.kind == "time":
            return f"{listing([column.name])} as a time"
    return None


def key_places(source: Inputs, target: Inputs) -> list[int | None]:
    """Where each key of `target` stands among those of `source`, if it does."""
    places = {frozenset(map(fold, key)): k for k, key in enumerate(source.roles.keys)}
    return [places.get(frozenset(map(fold, key))) for key in target.roles.keys]


def missing_keys(source: Inputs, target: Inputs) -> list[tuple[str, ...]]:
    """The keys of `target` whose history `source` does not keep."""
    places = zip(target.roles.keys, key_places(source, target), strict=True)
    return [key for key, place in places if place is None]
