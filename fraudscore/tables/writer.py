"""Writing a stream of frames as one CSV or Parquet file, whole or not at all."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import polars as pl
from isal import igzip

from fraudscore.errors import FraudscoreError
from fraudscore.files import check_target, replacing
from fraudscore.tables.formulas import guarded
from fraudscore.tables.moments import as_text, has_infinity

_ENDINGS = (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".parquet")


def check_output(path: Path | None) -> None:
    if path is not None:
        check_target(path)
        if not path.name.lower().endswith(_ENDINGS):
            raise FraudscoreError(
                f"cannot write {path}: its name must end in {', '.join(_ENDINGS)}"
            )


def is_parquet(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".parquet"


def write(
    frames: Iterable[pl.DataFrame],
    schema: pl.Schema,
    path: Path | None,
    numbers: Iterable[str] = (),
    *,
    private: bool = False,
) -> None:
    """With no path, CSV on standard output. `numbers` are text columns known to hold numbers.

    A `private` file can be read by its owner alone, even if it replaces one that others could read.
    """
    check_output(path)
    if path is None:
        _write_csv(frames, schema, sys.stdout.buffer, ",", set(numbers))
        return
    with replacing(path, 0o600 if private else None) as draft, ExitStack() as stack:
        name = path.name.lower()
        if is_parquet(path):
            _write_parquet(frames, schema, draft)
        else:
            file = stack.enter_context(igzip.open(draft, "wb")) if name.endswith(".gz") else draft
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            _write_csv(frames, schema, file, separator, set(numbers))


def _write_csv(
    frames: Iterable[pl.DataFrame],
    schema: pl.Schema,
    file: IO[bytes],
    separator: str,
    numbers: set[str],
) -> None:
    for name, kind in schema.items():
        if kind.is_nested() or kind in (pl.Binary, pl.Duration):
            raise FraudscoreError(f"CSV cannot hold column {name!r}, a {kind}; write .parquet")
    texts = [
        guarded(pl.nth(i).cast(pl.String))
        for i, (name, kind) in enumerate(schema.items())
        if kind in (pl.String, pl.Categorical, pl.Enum) and name not in numbers
    ]
    names = pl.DataFrame({"name": schema.names()}).select(guarded(pl.first())).transpose()
    # The header waits for the first rows, so that an early fault leaves standard output empty.
    header = names.write_csv(include_header=False, separator=separator).encode()
    for frame in frames:
        file.write(header)
        header = b""
        file.flush()
        endless = [as_text(cells) for cells in frame if has_infinity(cells)]
        frame.with_columns(*texts, *endless).write_csv(
            file, include_header=False, separator=separator
        )
    file.write(header)


def _write_parquet(frames: Iterable[pl.DataFrame], schema: pl.Schema, file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    layout = schema.to_frame().to_arrow().schema
    repeating = [name for name, kind in schema.items() if not kind.is_float()]
    with pq.ParquetWriter(file, layout, use_dictionary=repeating) as writer:
        for frame in frames:
            writer.write_table(frame.to_arrow())
