"""The one description of what a model reads.

Request parsing, V2 tensors, tables, the decision log, drift and OpenAPI all work from it, and it
says whether one model may follow another.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import msgspec
import numpy as np

from fraudscore.arrays import Floats
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import RESERVED, fold, listing, positions

MAX_INPUTS = 1000


class Input(msgspec.Struct, frozen=True):
    """One column of a table, or one key of a request."""

    name: str
    kind: Literal["number"]
    fill: float | None = None  # What stands in for a blank. Without it, a blank is refused.

    @property
    def accepts_blanks(self) -> bool:
        return self.fill is not None


class Inputs(msgspec.Struct, frozen=True, dict=True):
    """A model's inputs, in the order in which its scorers read them.

    Values travel as an (n, d) float64 array in this order, with NaN for a blank.

    >>> live = Inputs.numbers(["a", "b"], fill=[0.0, 0.0])
    >>> Inputs.numbers(["b"], fill=[1.0]).obstacle_after(live) is None
    True
    >>> Inputs.numbers(["b"]).obstacle_after(live)
    "refuses blanks that the live model fills ('b'); train it with --missing median"
    """

    columns: tuple[Input, ...]

    def __post_init__(self) -> None:
        distinct = {fold(name) for name in self.names} - RESERVED
        if not 0 < len(distinct) == len(self.columns) <= MAX_INPUTS:
            raise ValueError(f"a model needs 1 to {MAX_INPUTS} inputs, each with its own name")

    @classmethod
    def numbers(cls, names: Sequence[str], fill: Sequence[float] | None = None) -> Self:
        fills = [None] * len(names) if fill is None else fill
        return cls(tuple(Input(n, "number", f) for n, f in zip(names, fills, strict=True)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def may_be_blank(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.accepts_blanks)

    @cached_property
    def _fill(self) -> Floats:
        return np.array([column.fill for column in self.columns], np.float64)

    def features(self, values: Floats) -> Floats:
        """What the scorers read: the (n, d) values, with their blanks filled where allowed."""
        return np.where(np.isnan(values), self._fill, values) if self.may_be_blank else values

    def by_position(self, tensor: Floats, order: Sequence[str]) -> Floats:
        """The values in a tensor whose columns are named by `order`."""
        return tensor if order == self.names else tensor[:, positions(self.names, order)]

    def read(self, rows: Any, order: Sequence[str]) -> Floats:
        """The values in a pandas or polars frame, matched by name, or in an array in `order`."""
        if hasattr(rows, "to_frame") and hasattr(rows, "index"):  # One pandas row: it has names.
            rows = rows.to_frame().T
        if hasattr(rows, "columns"):
            columns, order = list(rows.columns), self.names
            rows = rows[[columns[i] for i in positions(order, [str(c) for c in columns])]]
        try:
            tensor = np.array(rows, np.float64, copy=None, ndmin=2)
        except (TypeError, ValueError) as error:
            raise FraudscoreError(f"rows must hold numbers: {error}") from None
        if tensor.ndim != 2 or tensor.shape[1] != len(order):
            raise FraudscoreError(
                f"expected rows of {len(order)} features, found shape {tensor.shape}"
            )
        return self.by_position(tensor, order)

    def lacking_in(self, names: Sequence[str]) -> list[str]:
        """The inputs that are not among `names`."""
        present = set(map(fold, names))
        return [name for name in self.names if fold(name) not in present]

    def obstacle_after(self, live: "Inputs") -> str | None:
        """Why a request that works with `live` could fail with these inputs, if one could."""
        if extra := self.lacking_in(live.names):
            return f"needs features that the live model does not ({listing(extra)})"
        lost = set(map(fold, live.may_be_blank)) - set(map(fold, self.may_be_blank))
        if strict := [name for name in self.names if fold(name) in lost]:
            return (
                f"refuses blanks that the live model fills ({listing(strict)}); "
                "train it with --missing median"
            )
        return None
