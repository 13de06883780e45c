"""Scoring tables: each input row, with the fields of `/score` added."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from msgspec import UNSET
from tqdm import tqdm

from fraudscore.answers import CONTRIBUTION_PREFIX, FIELDS, VALUE_PREFIX, decide
from fraudscore.arrays import Floats, Seen
from fraudscore.errors import FraudscoreError, RowError
from fraudscore.inputs import dataset
from fraudscore.inputs.description import NUMERIC
from fraudscore.inputs.names import fold
from fraudscore.model import SLICE, Model
from fraudscore.tables import writer
from fraudscore.tables.chunks import Chunk
from fraudscore.tables.moments import as_text
from fraudscore.tables.reader import Table

AHEAD = 2  # Chunks that an ensemble scores while an earlier one is written.

Part = tuple[Chunk, Floats, Seen | None]  # Rows, their values, and the history that each saw.


@dataclass(frozen=True)
class Job:
    """A model and its options, as they are sent to whichever process scores a table."""

    model: Model
    threshold: float
    explain: bool
    since: float | None = None  # Earlier rows only fill the history.

    def answers(self, values: Floats, seen: Seen | None = None) -> pl.DataFrame:
        """A column for each field of an answer that applies, and one for each contribution."""
        model, columns = self.model, dict[str, Any]()
        answers = decide(
            model, values, self.threshold, model.review_threshold, explain=self.explain, seen=seen
        )
        for name in FIELDS:
            if name == "reasons" or (cells := getattr(answers, name)) is UNSET:
                continue
            if isinstance(cells, list):
                columns[name] = pl.Series([" ".join(c) or None for c in cells], dtype=pl.String)
            elif isinstance(cells, np.ndarray):
                is_text = cells.dtype == object
                columns[name] = pl.Series(cells.tolist(), dtype=pl.String) if is_text else cells
            else:
                columns[name] = pl.Series([cells]).new_from_index(0, len(values))
        if answers.contributions is not None:
            names = [CONTRIBUTION_PREFIX + name for name in model.reason_names]
            columns.update(zip(names, answers.contributions.T, strict=True))
            for name, cells in zip(model.feature_names, answers.features.T, strict=True):
                if name not in model.inputs.names:  # Below 0, there was nothing to measure.
                    columns[VALUE_PREFIX + name] = pl.Series(
                        np.where(cells < 0, np.nan, cells), nan_to_null=True
                    )
        return pl.DataFrame(columns)


def score_tables(job: Job, tables: Sequence[Table], out: Path | None, *, spread: bool) -> int:
    """Write the scored rows to `out`, and count them. With `spread`, each table is a task."""
    inputs = job.model.inputs
    if job.since is not None and inputs.time is None:
        raise FraudscoreError("--since needs a model that was trained with --time")
    reader = dataset.Reader(inputs, tables)
    answers = job.answers(np.empty((0, len(inputs.names)))).schema
    numbers = [inputs.names[j] for j in inputs.of_kind(*NUMERIC)]
    kept = _kept_columns(tables, answers, numbers if writer.is_parquet(out) else [])
    schema = pl.Schema([*kept.values(), *answers.items()])
    if inputs.roles.keys:
        frames = _scored(job, _replayed(reader, tables), kept)
    elif spread:
        frames = _through_joblib(job, reader, tables, kept, out.parent if out else Path())
    else:
        frames = _scored(job, _streamed(reader, tables), kept)

    rows = 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        with tqdm(desc="Scoring", unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
            for frame in frames:
                yield frame
                rows += len(frame)
                bar.update(len(frame))

    writer.write(counted(), schema, out, [kept[fold(name)][0] for name in numbers])
    return rows


Kept = dict[str, tuple[str, pl.DataType]]  # By folded input name: the output's name and type.


def _kept_columns(tables: Sequence[Table], answers: pl.Schema, floats: Sequence[str]) -> Kept:
    """Every column of every table. One named like an answer's field becomes `input_<name>`."""
    kept: Kept = {}
    for table in tables:
        for name, kind in table.schema.items():
            first_name, first_kind = kept.get(fold(name), (name, kind))
            kept[fold(name)] = (first_name, kind if kind == first_kind else pl.String())
    written, numbers = {fold(name) for name in answers}, {fold(name) for name in floats}
    taken = written | set(kept)
    for key, (name, kind) in kept.items():
        while key in written and fold(name) in taken:
            name = f"input_{name}"
        taken.add(fold(name))
        kept[key] = (name, pl.Float64() if key in numbers and kind == pl.String else kind)
    return kept


def _streamed(reader: dataset.Reader, tables: Sequence[Table]) -> Iterator[Part]:
    return ((chunk, reader.values(chunk), None) for table in tables for chunk in table.chunks())


def _replayed(reader: dataset.Reader, tables: Sequence[Table]) -> Iterator[Part]:
    """A history needs all the rows first, since they may come in any order."""
    data, start = dataset.read(tables, reader), 0
    values, seen = data.values, data.history()
    del data
    for chunk in (chunk for table in tables for chunk in table.chunks()):
        rows = slice(start, start := start + len(chunk.frame))
        yield chunk, values[rows], None if seen is None else seen[rows]


def _scored(job: Job, parts: Iterable[Part], kept: Kept) -> Iterator[pl.DataFrame]:
    if job.model.trees is None:
        yield from (_with_answers(job, kept, *part) for part in parts)
        return
    with ThreadPoolExecutor(AHEAD) as pool:
        yield from pool.map(lambda part: _with_answers(job, kept, *part), parts, buffersize=AHEAD)


def _with_answers(
    job: Job, kept: Kept, chunk: Chunk, values: Floats, seen: Seen | None
) -> pl.DataFrame:
    inputs = job.model.inputs
    if job.since is not None:
        wanted = values[:, inputs.time] >= job.since
        chunk = chunk.filter(pl.Series(wanted))
        values, seen = values[wanted], None if seen is None else seen[wanted]
    frames = []
    step = SLICE if job.model.encoder else len(values) + 1  # Features then stay in the cache.
    for start in range(0, max(len(values), 1), step):
        rows = slice(start, start + step)
        try:
            frames.append(job.answers(values[rows], None if seen is None else seen[rows]))
        except RowError as error:
            problem = f"the value {error.problem}"
            raise chunk.error(start + error.row, error.feature, problem) from None
    answers = pl.concat(frames, rechunk=True)
    number_at = {fold(inputs.names[j]): j for j in inputs.of_kind(*NUMERIC)}
    cells, columns = {fold(column.name): column for column in chunk.frame}, []
    for key, (name, kind) in kept.items():
        if key not in cells:
            column = pl.repeat(None, len(values), eager=True)
        elif key in number_at and kind == pl.Float64:
            column = pl.Series(values[:, number_at[key]], nan_to_null=True)
        else:
            column = cells[key]
        columns.append(
            (
                column
                if column.dtype == kind
                else (as_text(column) if kind == pl.String else column.cast(kind))
            ).alias(name)
        )
    return pl.DataFrame([*columns, *answers])


def _through_joblib(
    job: Job, reader: dataset.Reader, tables: Sequence[Table], kept: Kept, near: Path
) -> Iterator[pl.DataFrame]:
    """Workers leave their rows in files beside the output, so that none holds a table whole."""
    from joblib import Parallel, delayed

    with TemporaryDirectory(
        prefix=".fraudscore-", dir=near.resolve(), ignore_cleanup_errors=True
    ) as folder:
        tasks = (
            delayed(_spill)(job, reader, table, kept, Path(folder, str(i)))
            for i, table in enumerate(tables)
        )
        for parts in Parallel(n_jobs=-1, batch_size=1)(tasks):
            for part in parts:
                yield pl.read_ipc(part.read_bytes())
                part.unlink()


def _spill(job: Job, reader: dataset.Reader, table: Table, kept: Kept, stem: Path) -> list[Path]:
    parts = []
    for i, frame in enumerate(_scored(job, _streamed(reader, [table]), kept)):
        parts.append(stem.with_suffix(f".{i}"))
        frame.write_ipc(parts[-1])
    return parts
