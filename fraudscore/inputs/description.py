"""The one description of what a model reads.

Request parsing, V2 tensors, tables, the decision log, drift and OpenAPI all work from it, and it
says whether one model may follow another.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np

from fraudscore.arrays import Floats
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import AMOUNT, RESERVED, fold, listing, positions

MAX_INPUTS = 1000
MAX_KEYS = 8

# A key has a history and is not itself a feature. A category may have a history too.
Kind = Literal["number", "boolean", "category", "key", "time"]
NUMERIC, TEXTUAL = ("number", "boolean"), ("category", "key")
# For each kind, the other kinds that accept every value that it accepts.
_WIDER = {"number": ("boolean", *TEXTUAL), "category": TEXTUAL, "key": TEXTUAL}


class Input(msgspec.Struct, frozen=True, omit_defaults=True):
    """One column of a table, or one key of a request."""

    name: str
    kind: Kind
    fill: float | None = None  # What stands in for a blank number. Without it, one is refused.
    least: float = 0  # For a time, the earliest one that is accepted, in seconds since 1970.

    @property
    def accepts_blanks(self) -> bool:
        return self.fill is not None or self.kind in TEXTUAL


class Roles(msgspec.Struct, frozen=True, omit_defaults=True):
    """The columns that have a meaning of their own, as `fraudscore train` was told of them."""

    id: str = "id"
    amount: str = AMOUNT
    label: str = "Class"
    fraud_values: tuple[str, ...] = ()
    # Each key with a history is one input, or several taken together.
    keys: Annotated[tuple[tuple[str, ...], ...], msgspec.Meta(max_length=MAX_KEYS)] = ()
    label_delay: Annotated[float, msgspec.Meta(ge=0)] = 30.0  # In days.
    reported: str | None = None  # The time at which each fraud became known.


class Inputs(msgspec.Struct, frozen=True, dict=True):
    """A model's inputs.

    Their values travel as an (n, d) float64 array in this order, with NaN for a blank. A time is
    in seconds since 1970, and text is its code (see `fraudscore.inputs.categories`).

    >>> live = Inputs.numbers(["a", "b"], fill=[0.0, 0.0])
    >>> Inputs.numbers(["b"], fill=[1.0]).obstacle_after(live) is None
    True
    >>> Inputs.numbers(["b"]).obstacle_after(live)
    "refuses blanks that the live model fills ('b'); train it with --missing median"
    """

    columns: tuple[Input, ...]
    roles: Roles = Roles()

    def __post_init__(self) -> None:
        distinct = {fold(name) for name in self.names} - RESERVED - {fold(self.roles.id)}
        if not 0 < len(distinct) == len(self.columns) <= MAX_INPUTS:
            raise ValueError(f"a model needs 1 to {MAX_INPUTS} inputs, each with its own name")
        parts = {name for key in self.roles.keys for name in key}
        if self.roles.keys and not (
            all(self.roles.keys)
            and parts <= {self.names[j] for j in self.of_kind(*TEXTUAL)}
            and self.time is not None
            and self.amount in self.of_kind(*NUMERIC)
        ):
            raise ValueError("a history needs its keys, a time and an amount among the inputs")

    @classmethod
    def numbers(cls, names: Sequence[str], fill: Sequence[float] | None = None) -> Self:
        fills = [None] * len(names) if fill is None else fill
        return cls(tuple(Input(n, "number", f) for n, f in zip(names, fills, strict=True)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def of_kind(self, *kinds: str) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.kind in kinds]

    @cached_property
    def as_text(self) -> tuple[str, ...]:
        """The inputs that are not numbers. The log keeps them as they were sent."""
        return tuple(column.name for column in self.columns if column.kind not in NUMERIC)

    @cached_property
    def is_raw(self) -> bool:
        """Whether these are raw payments. Otherwise each input is a number, and is a feature."""
        return bool(self.as_text)

    @cached_property
    def time(self) -> int | None:
        return next(iter(self.of_kind("time")), None)

    @cached_property
    def amount(self) -> int | None:
        wanted = fold(self.roles.amount)
        return next((j for j in self.of_kind(*NUMERIC) if fold(self.names[j]) == wanted), None)

    @cached_property
    def fillable(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.fill is not None)

    @cached_property
    def _fill(self) -> Floats:
        return np.array([column.fill for column in self.columns], np.float64)

    def filled(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), self._fill, values) if self.fillable else values

    def imputed(self, values: Floats) -> Any:
        """(n, d) whether each value is a blank that `filled` replaces."""
        return np.isnan(values) & ~np.isnan(self._fill)

    def by_position(self, tensor: Floats, order: Sequence[str]) -> Floats:
        """The values in a tensor whose columns are named by `order`."""
        return tensor if order == self.names else tensor[:, positions(self.names, order)]

    def read(self, rows: Any, order: Sequence[str]) -> Floats:
        """The numbers in a pandas or polars frame, matched by name, or in an array in `order`."""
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

    def obstacle_after(self, live: Inputs) -> str | None:
        """Why a request that works with `live` could fail with these inputs, if one could."""
        if extra := self.lacking_in(live.names):
            return f"needs features that the live model does not ({listing(extra)})"
        before = [live.columns[j] for j in positions(self.names, live.names)]
        pairs = list(zip(before, self.columns, strict=True))
        for old, new in pairs:
            if new.kind not in (old.kind, *_WIDER.get(old.kind, ())):
                return f"reads {listing([new.name])} as a {new.kind}, and not as a {old.kind}"
        if any(new.least > old.least for old, new in pairs):
            return "reads calendar times, and the live model seconds from some other start"
        if strict := [new.name for old, new in pairs if old.accepts_blanks > new.accepts_blanks]:
            return (
                f"refuses blanks that the live model fills ({listing(strict)}); "
                "train it with --missing median"
            )
        if fold(live.roles.id) not in ("id", fold(self.roles.id)):
            return f"does not take {listing([live.roles.id])} for the id; train it with that --id"
        return None
