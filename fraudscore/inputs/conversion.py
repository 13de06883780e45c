"""Giving one model the payments that were read for another."""

import math

import numpy as np

from fraudscore.arrays import Floats
from fraudscore.inputs.categories import code
from fraudscore.inputs.description import NUMERIC, TEXTUAL, Inputs
from fraudscore.inputs.names import fold, listing, positions


class Conversion:
    """Turns values of the inputs `source` into values of `target`, which `lacking` must allow.

    >>> Conversion(Inputs.numbers("abc"), Inputs.numbers("CA")).values(np.array([[1.0, 2, 3]]))
    array([[3., 1.]])
    """

    def __init__(self, source: Inputs, target: Inputs) -> None:
        self._places = positions(target.names, source.names)
        numbers = source.of_kind(*NUMERIC)
        self._to_code = [j for j in target.of_kind(*TEXTUAL) if self._places[j] in numbers]
        self._is_same = self._places == list(range(len(source.names))) and not self._to_code

    def values(self, values: Floats) -> Floats:
        if self._is_same:
            return values
        values = values.take(self._places, axis=1)
        for j in self._to_code:
            numbers, rows = np.unique(values[:, j], return_inverse=True)
            values[:, j] = np.take([code(as_text(number)) for number in numbers.tolist()], rows)
        return values


def as_text(number: float) -> str | None:
    """A number as a model that reads it as a category would have been sent it."""
    return None if math.isnan(number) else str(int(number) if number.is_integer() else number)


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
