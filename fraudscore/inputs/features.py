"""The features of raw payments. Training, files, the library and the service all use this."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fraudscore.arrays import Floats, Seen
from fraudscore.errors import RowError
from fraudscore.inputs.categories import Categories
from fraudscore.inputs.description import NUMERIC, Inputs

CLOCK = ("hour of the day (UTC)", "day of the week (UTC)")
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Encoder:
    """Turns the values of raw payments into features, and names each one in plain terms.

    In order, the features are the numbers, a ratio and a frequency for each category, the hour and
    the weekday, and the history of each key. A category's two features make one reason.
    """

    def __init__(self, inputs: Inputs, categories: Categories | None) -> None:
        self._inputs, self._categories = inputs, categories
        self._numbers, self._texts = inputs.of_kind(*NUMERIC), inputs.of_kind("category")
        names = [inputs.names[j] for j in self._numbers]
        self.ratio_places = [len(names) + 2 * i for i in range(len(self._texts))]
        names += [inputs.names[j] for j in self._texts for _ in range(2)]
        self.clock = len(names)
        names += CLOCK if inputs.time is not None else ()
        self._history = len(names)
        self.unwatched: set[str] = set(CLOCK)  # The features in which a change is no drift.
        if inputs.roles.keys:
            from fraudscore.history import features  # It needs numba, which a Gaussian does not.

            self._describe = features.describe
            names += [name for key in inputs.roles.keys for name in features.names(key)]
            self.unwatched.update(*map(features.unsteady, inputs.roles.keys))
        self.names = tuple(names)
        self._firsts = [j for j in range(len(names)) if j - 1 not in self.ratio_places]
        self.reasons = tuple(names[j] for j in self._firsts)

    def features(self, values: Floats, seen: Seen | None) -> Floats:
        """From (n, d) values and what each payment's keys had seen. Raises RowError."""
        inputs, x = self._inputs, np.empty((len(values), len(self.names)))
        x[:, : len(self._numbers)] = numbers = inputs.filled(values)[:, self._numbers]
        if not (finite := np.isfinite(numbers)).all():
            row, j = np.argwhere(~finite)[0].tolist()
            raise RowError(row, self.names[j], "must be a finite number")
        if self._categories:
            for i, (j, place) in enumerate(zip(self._texts, self.ratio_places, strict=True)):
                entries = self._categories.entries(i, values[:, j])
                x[:, place] = self._categories.ratios.take(entries)
                x[:, place + 1] = self._categories.frequencies.take(entries)
        if inputs.time is not None:
            hours = values[:, inputs.time].astype(np.int64) // 3600
            x[:, self.clock] = hours % 24
            x[:, self.clock + 1] = (hours // 24 + 3) % 7  # 1970 began on a Thursday.
        if inputs.roles.keys:
            self._describe(x, self._history, self._numbers.index(inputs.amount or 0), seen)
        return x

    def unknown_as_blank(self, values: Floats) -> Floats:
        """The values, with a blank for each category that training saw seldom or never."""
        values = values.copy()
        for i, j in enumerate(self._texts if self._categories else ()):
            assert self._categories
            values[self._categories.entries(i, values[:, j]) == self._categories.starts[i], j] = (
                np.nan
            )
        return values

    def for_gaussian(self, x: Floats) -> Floats:
        """Totals have long tails, so beside a history the Gaussian reads signed logarithms."""
        return np.arcsinh(x) if self._inputs.roles.keys else x

    def by_reason(self, contributions: Floats) -> Floats:
        return np.add.reduceat(contributions, self._firsts, axis=1)

    def shown(self, x: Floats, sent: Sequence[Any]) -> list[Sequence[Any]]:
        """For each reason, the value that it had in each row. `sent` has the rows' text."""
        columns: list[Sequence[Any]] = []
        for j in self._firsts:
            if j in self.ratio_places:
                place = self._inputs.as_text.index(self.names[j])
                columns.append([row[place] for row in sent])
            elif j >= self._history:  # A negative feature means that there was nothing to measure.
                columns.append([None if v < 0 else float(f"{v:.4g}") for v in x[:, j].tolist()])
            elif j == self.clock + 1:
                columns.append([_WEEKDAYS[int(day)] for day in x[:, j]])
            else:
                columns.append(x[:, j].tolist())
        return columns
