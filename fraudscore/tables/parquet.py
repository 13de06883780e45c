"""Reading Parquet files."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from fraudscore.errors import FraudscoreError
from fraudscore.tables.chunks import Chunk, column_names
from fraudscore.tables.sources import Source


class Parquet:
    """A Parquet table, whose columns keep the types that the file gives them."""

    def __init__(self, source: Source) -> None:
        self.source = source
        with self._open() as file:
            self._names = column_names(source, file.schema_arrow.names)
            self.schema = self._frame(file.schema_arrow.empty_table()).schema

    def chunks(self, numeric: Collection[str] = ()) -> Iterator[Chunk]:
        first = 1
        with self._open() as file:
            for batch in file.iter_batches(batch_size=16_384):
                yield Chunk(self.source, self._frame(batch), np.arange(first, first + len(batch)))
                first += len(batch)

    def _frame(self, rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
        return pl.DataFrame(rows.rename_columns(self._names))

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with self.source.open() as file:
            try:
                # A buffer keeps a large row group from being read whole.
                yield pq.ParquetFile(file, buffer_size=2**18, pre_buffer=False)
            except pa.ArrowException as error:
                raise FraudscoreError(f"cannot read {self.source}: {error}") from None
