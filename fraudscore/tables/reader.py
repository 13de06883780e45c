"""The one way in to a table, whatever its format."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal

import polars as pl

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import fold, positions
from fraudscore.tables.chunks import Chunk
from fraudscore.tables.folders import find
from fraudscore.tables.formats.file import EmptyError, File
from fraudscore.tables.notation import Notation, look_like_numbers, without_blanks
from fraudscore.tables.remarks import Sieve
from fraudscore.tables.sources import Source

# By name, so that reading CSV does not wait for pyarrow to be imported.
_READERS = {
    "delimited": "Delimited",
    "excel": "Excel",
    "json_objects": "JsonObjects",
    "parquet": "Parquet",
}
_SAMPLE_CELLS = 2000

Kind = Literal["number", "boolean", "text", "time", "other"]


class Table:
    """One file of rows, read a chunk at a time, with a column for each `name=value` folder."""

    def __init__(self, source: Source) -> None:
        self.source, name = source, source.format
        self.file: File = resolve_name(f"fraudscore.tables.formats.{name}:{_READERS[name]}")(source)
        own = set(map(fold, self.file.schema))
        self._partitions = {k: v for k, v in source.partitions if fold(k) not in own}
        self.schema = pl.Schema({**self.file.schema, **dict.fromkeys(self._partitions, pl.String)})
        self._notation = Notation(self._frames, plain=self.file.plain)
        self.totals: set[int] = set()  # The lines that were passed over as rows of totals.

    def chunks(self, numeric: Collection[str] = ()) -> Iterator[Chunk]:
        """The rows in order. `numeric` is a hint: columns that will be read only as numbers."""
        constants = [pl.lit(v, pl.String).alias(name) for name, v in self._partitions.items()]
        batches = self.file.rows(numeric if self.file.plain else ())
        if self.file.header:
            sieve = Sieve(self.source, self.file.header.cells, self.totals, self.file.rows)
            batches = sieve.data(batches)
        for i, (frame, lines, typed) in enumerate(batches):
            if i == 0:
                self._notation.notice(frame)
            whole = frame.with_columns(constants) if constants else frame
            yield Chunk(self.source, whole, lines, self._notation, self.file.unit, typed)

    def _frames(self) -> Iterator[pl.DataFrame]:
        return (pl.DataFrame(list(map(chunk.written, chunk.frame))) for chunk in self.chunks())


def open_tables(paths: Sequence[Path], *, absolute: bool = False) -> list[Table]:
    """`absolute` is for tables that workers in another directory will read."""
    tables = []
    for source in find(paths):
        try:
            tables.append(
                Table(replace(source, path=source.path.absolute()) if absolute else source)
            )
        except EmptyError:
            if not source.is_part:  # Spark leaves an empty part for a task that had no rows.
                raise
    if not tables:
        raise FraudscoreError(f"{paths[0]} holds only empty files")
    return tables


def require(table: Table, names: Sequence[str], remedy: str = "") -> list[str]:
    """The table's own spelling of each name. `remedy` is for a table that lacks one."""
    columns = table.schema.names()
    try:
        return [columns[i] for i in positions(names, columns)]
    except FraudscoreError as error:
        if doubt := table.file.header and table.file.header.doubt(names):
            remedy = f" {doubt}"
        raise FraudscoreError(f"{table.source}: {error}.{remedy}") from None


def column_kinds(tables: Sequence[Table], names: Sequence[str]) -> dict[str, Kind]:
    """What each named column holds, judged by its type or by its first cells that are not blank.

    - `number`: `Chunk.numbers` is meant to read it. Most cells are numbers in some notation, so a
      stray word among them is an error to report. A column that is all blank counts too.
    - `boolean`: true and false. `Chunk.numbers` reads it when it is named in `booleans`.
    - `text`: for `Chunk.texts`. Dates written as text are text.
    - `time`: stored as dates, or as dates with times.
    - `other`: lists, bytes, durations and so on.

    It reads one chunk, and more only while a column has been blank.
    """
    kinds: dict[str, Kind | None] = dict.fromkeys(names)
    for table in tables:
        spelling = dict(zip(names, require(table, names), strict=True))
        for chunk in table.chunks():
            kinds = {name: kinds[name] or _kind(chunk.frame[spelling[name]]) for name in names}
            if all(kinds.values()):
                break
        if all(kinds.values()):
            break
    return {name: kind or "number" for name, kind in kinds.items()}


def _kind(cells: pl.Series) -> Kind | None:
    if cells.dtype == pl.String:
        cells = without_blanks(cells.alias("")).drop_nulls()
        if cells.is_empty():
            return None
        cells = cells.gather_every(len(cells) // _SAMPLE_CELLS + 1)
        if cells.str.to_lowercase().is_in(["true", "false"]).sum() > len(cells) / 2:
            return "boolean"
        return "number" if look_like_numbers(cells).sum() > len(cells) / 2 else "text"
    if cells.dtype == pl.Null:
        return None
    if cells.dtype == pl.Boolean:
        return "boolean"
    if cells.dtype in (pl.Date, pl.Datetime):
        return "time"
    return "number" if cells.dtype.is_numeric() else "other"
