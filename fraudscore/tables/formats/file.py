"""What the reader of any format provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import NamedTuple

import polars as pl

from fraudscore.arrays import Ints
from fraudscore.errors import FraudscoreError
from fraudscore.tables.chunks import Typed
from fraudscore.tables.formats.header import Header

BATCH_ROWS = 16_384


class Rows(NamedTuple):
    """Some rows of a file."""

    frame: pl.DataFrame
    lines: Ints  # (n,) where each row starts in the file, from 1
    typed: Typed | None = None


class EmptyError(FraudscoreError):
    """A file with neither rows nor a header. Its one argument is the file."""

    def __str__(self) -> str:
        return f"{self.args[0]} is empty"


class File(ABC):
    """One file of rows in some format. Its columns are known once it is opened."""

    schema: pl.Schema
    unit = "line"  # What the places in `Rows` count.
    plain = True  # False if decimal commas may be in it, so that `numeric` must not be used.
    header: Header | None = None  # Where the header had to be found among the rows.

    @abstractmethod
    def rows(self, numeric: Collection[str] = ()) -> Iterator[Rows]:
        """The rows in order. The cells of `numeric` text columns may already be numbers."""
