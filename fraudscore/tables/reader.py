"""The one way in to a table, whatever its format."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

import polars as pl

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import positions
from fraudscore.tables.chunks import Chunk
from fraudscore.tables.sources import Source, find

# By name, so that reading CSV does not wait for pyarrow to be imported.
_READERS = {"delimited": "Delimited", "json_lines": "JsonLines", "parquet": "Parquet"}


class Table(Protocol):
    """One file of rows, in any format, that can be read a chunk at a time."""

    source: Source
    schema: pl.Schema

    def chunks(self, numeric: Collection[str] = ()) -> Iterator[Chunk]:
        """The rows in order. `numeric` is a hint: columns that will be read only as numbers."""


def open_tables(paths: Sequence[Path], *, absolute: bool = False) -> list[Table]:
    """`absolute` is for tables that workers in another directory will read."""
    return [
        resolve_name(f"fraudscore.tables.{source.format}:{_READERS[source.format]}")(source)
        for source in find([path.absolute() for path in paths] if absolute else paths)
    ]


def require(table: Table, names: Sequence[str], remedy: str = "") -> list[str]:
    """The table's own spelling of each name."""
    columns = table.schema.names()
    try:
        return [columns[i] for i in positions(names, columns)]
    except FraudscoreError as error:
        if len(columns) == 1 and table.source.format == "delimited":
            remedy += " The first line must be the header, with no title rows above it."
        raise FraudscoreError(f"{table.source}: {error}.{remedy}") from None
