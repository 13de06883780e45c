"""Scoring tables: each input row, with the fields of `/score` added."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from msgspec import UNSET
from tqdm import tqdm

from fraudscore.answers import CONTRIBUTION_PREFIX, FIELDS, decide
from fraudscore.arrays import Floats
from fraudscore.errors import RowError
from fraudscore.inputs.names import fold
from fraudscore.model import Model
from fraudscore.tables import writer
from fraudscore.tables.reader import Table, require


@dataclass(frozen=True)
class Job:
    """A model and its options, as they are sent to whichever process scores a table."""

    model: Model
    threshold: float
    explain: bool

    def answers(self, values: Floats) -> pl.DataFrame:
        """A column for each field of an answer that applies, and one for each contribution."""
        model, columns = self.model, dict[str, Any]()
        answers = decide(
            model, values, self.threshold, model.review_threshold, explain=self.explain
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
                columns[name] = pl.repeat(cells, len(values), eager=True)
        if answers.contributions is not None:
            names = [CONTRIBUTION_PREFIX + name for name in model.inputs.names]
            columns.update(zip(names, answers.contributions.T, strict=True))
        return pl.DataFrame(columns)


def score_tables(job: Job, tables: Sequence[Table], out: Path | None, *, spread: bool) -> int:
    """Write the scored rows to `out`, and count them. With `spread`, each table is a task."""
    for table in tables:
        require(table, job.model.inputs.names)
    answers = job.answers(np.empty((0, len(job.model.inputs.names)))).schema
    kept = _kept_columns(tables, answers, job.model.inputs.names if writer.is_parquet(out) else [])
    schema = pl.Schema([*kept.values(), *answers.items()])
    if spread:
        frames = _through_joblib(job, tables, kept, out.parent if out else Path())
    else:
        frames = (frame for table in tables for frame in _scored(job, table, kept))

    rows = 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        with tqdm(desc="Scoring", unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
            for frame in frames:
                yield frame
                rows += len(frame)
                bar.update(len(frame))

    writer.write(counted(), schema, out, [kept[fold(name)][0] for name in job.model.inputs.names])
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


def _scored(job: Job, table: Table, kept: Kept) -> Iterator[pl.DataFrame]:
    features = job.model.inputs.names
    feature_at = {fold(name): j for j, name in enumerate(features)}
    for chunk in table.chunks():
        x = chunk.numbers(features, blanks=job.model.inputs.may_be_blank)
        try:
            answers = job.answers(x)
        except RowError as error:
            raise chunk.error(error.row, error.feature, f"the value {error.problem}") from None
        cells, columns = {fold(column.name): column for column in chunk.frame}, []
        for key, (name, kind) in kept.items():
            if key not in cells:
                column = pl.repeat(None, len(x), eager=True)
            elif key in feature_at and kind == pl.Float64:
                column = pl.Series(x[:, feature_at[key]], nan_to_null=True)
            else:
                column = cells[key]
            columns.append((column if column.dtype == kind else column.cast(kind)).alias(name))
        yield pl.DataFrame([*columns, *answers])


def _through_joblib(
    job: Job, tables: Sequence[Table], kept: Kept, near: Path
) -> Iterator[pl.DataFrame]:
    """Workers leave their rows in files beside the output, so that none holds a table whole."""
    from joblib import Parallel, delayed

    with TemporaryDirectory(
        prefix=".fraudscore-", dir=near.resolve(), ignore_cleanup_errors=True
    ) as folder:
        tasks = (
            delayed(_spill)(job, table, kept, Path(folder, str(i)))
            for i, table in enumerate(tables)
        )
        for parts in Parallel(n_jobs=-1, batch_size=1)(tasks):
            for part in parts:
                yield pl.read_ipc(part.read_bytes())
                part.unlink()


def _spill(job: Job, table: Table, kept: Kept, stem: Path) -> list[Path]:
    parts = []
    for i, frame in enumerate(_scored(job, table, kept)):
        parts.append(stem.with_suffix(f".{i}"))
        frame.write_ipc(parts[-1])
    return parts
