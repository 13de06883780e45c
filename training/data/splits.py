"""A split: the rows that one model is fitted and tested on, with the features that it may see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from fraudscore.arrays import Flags, Floats, Ints, Seen
from fraudscore.inputs.categories import Categories
from fraudscore.inputs.dataset import Dataset
from fraudscore.inputs.features import Encoder
from training.data import category_tables
from training.data.folds import Fold

SLICE = 4096  # Rows handled at a time, to stay in the cache.


@dataclass(frozen=True, eq=False)
class Split:
    """The rows of one fit. Features are computed on demand, so no table of them is held."""

    data: Dataset
    fitting: Flags
    testing: Flags
    encoder: Encoder | None = None  # None where the values are their own features.
    categories: Categories | None = None
    ratios: Floats | None = None  # What the fitting rows see of their categories.
    seen: Seen | None = None  # The history as the service would have it.
    fitting_seen: Seen | None = None  # The same, with the gaps that a model must learn to bear.

    @classmethod
    def of(cls, data: Dataset, rows: Fold, fold: Ints | None, seen: Seen | None) -> Self:
        if not data.inputs.is_raw:
            return cls(data, *rows)
        categories, ratios = category_tables.fit(data, rows[0], fold)
        return cls(data, *rows, Encoder(data.inputs, categories), categories, ratios, seen, seen)

    @property
    def names(self) -> tuple[str, ...]:
        return self.encoder.names if self.encoder else self.data.inputs.names

    def to_test(self, rows: Ints) -> Floats:
        """The features that the service would compute."""
        return self._features(rows, self.seen)

    def to_fit(self, rows: Ints) -> Floats:
        x = self._features(rows, self.fitting_seen)
        if self.encoder and self.ratios is not None:
            x[:, self.encoder.ratio_places] = self.ratios.take(rows, axis=0)
        return x

    def for_gaussian(self, x: Floats) -> Floats:
        return self.encoder.for_gaussian(x) if self.encoder else x

    def _features(self, rows: Ints, seen: Seen | None) -> Floats:
        values = self.data.values.take(rows, axis=0)
        if self.encoder is None:
            return values
        return self.encoder.features(values, None if seen is None else seen.take(rows, axis=0))


def slices(chosen: Flags) -> Iterator[Ints]:
    rows = np.flatnonzero(chosen)
    return (rows[start : start + SLICE] for start in range(0, len(rows), SLICE))


def in_slices(function: Callable[[Ints], Floats], chosen: Flags) -> Floats:
    """One number for each chosen row."""
    return np.concatenate([function(rows) for rows in slices(chosen)])
