"""Reading Parquet files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import listing
from fraudscore.tables.formats.file import BATCH_ROWS, File, Rows
from fraudscore.tables.formats.header import column_names
from fraudscore.tables.formats.periods import frequency, period_texts
from fraudscore.tables.sources import Source


class Parquet(File):
    """A Parquet table, whose columns keep the types that the file gives them if polars has them."""

    unit = "row"

    def __init__(self, source: Source) -> None:
        self.source = source
        with self._open() as file:
            self._names = column_names(source, file.schema_arrow.names)
            self._frequencies = [frequency(field) for field in file.schema_arrow]
            nothing = [pa.nulls(0, field.type) for field in file.schema_arrow]
            self.schema = self._frame(nothing).schema

    def rows(self, numeric: Collection[str] = ()) -> Iterator[Rows]:
        first = 1
        with self._open() as file:
            for batch in file.iter_batches(batch_size=BATCH_ROWS):
                yield Rows(self._frame(batch.columns), np.arange(first, first + len(batch)))
                first += len(batch)

    def _frame(self, columns: list[pa.Array]) -> pl.DataFrame:
        cells = dict(zip(self._names, map(_series, columns), strict=True))
        for name, step in zip(self._names, self._frequencies, strict=True):
            if step:
                if (texts := period_texts(cells[name], step)) is None:
                    raise FraudscoreError(
                        f"{self.source}, column {listing([name])}: cannot read pandas periods of "
                        f"{listing([step])}; convert them with .dt.to_timestamp()"
                    )
                cells[name] = texts
        return pl.DataFrame(cells)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with self.source.open() as file:
            # Parquet is read from its end, which a gzip stream cannot seek.
            data = file if file.seekable() else pa.BufferReader(file.read())
            try:
                # A buffer keeps a large row group from being read whole. In nanoseconds, the
                # default, Spark's INT96 times wrap around after the year 2262.
                yield pq.ParquetFile(
                    data, buffer_size=2**18, pre_buffer=False, coerce_int96_timestamp_unit="us"
                )
            except (pa.ArrowException, pl.exceptions.PolarsError, UnicodeError) as error:
                raise FraudscoreError(f"cannot read {self.source}: {error}") from None


def _series(column: pa.Array) -> pl.Series:
    kind = _readable(column.type)
    cells = pl.Series(column if kind == column.type else column.cast(kind))
    if column.type == pa.uuid():
        groups = r"(.{8})(.{4})(.{4})(.{4})"
        return cells.bin.encode("hex").str.replace(groups, "${1}-${2}-${3}-${4}-")
    return cells


def _readable(kind: pa.DataType) -> pa.DataType:
    """The nearest type that polars takes, with no value changed."""
    if isinstance(kind, pa.BaseExtensionType):
        return _readable(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _readable(kind.value_type)
    if pa.types.is_decimal256(kind):
        return pa.string()
    if pa.types.is_timestamp(kind) and kind.tz and not _is_known_zone(kind.tz):
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_readable(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_readable(kind.key_type), _readable(kind.item_type))
    if pa.types.is_nested(kind) and (inner := _readable(kind.value_type)) != kind.value_type:
        return pa.large_list(inner)
    return kind


def _is_known_zone(zone: str) -> bool:
    """polars has named zones and offsets of whole hours, but not `+05:30`."""
    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(zone)
    except pl.exceptions.PolarsError:
        return False
    return True
