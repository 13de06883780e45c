"""Reading the values of a model's inputs from tables, with the labels where they are wanted."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from tqdm import tqdm

from fraudscore.arrays import Flags, Floats, Ints, Seen
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.categories import code
from fraudscore.inputs.description import NUMERIC, TEXTUAL, Inputs
from fraudscore.inputs.names import ESTIMATED, LEFT_OUT, fold, has, positions
from fraudscore.inputs.time_columns import TimeColumn, time_columns
from fraudscore.inputs.times import DAY
from fraudscore.tables.chunks import Chunk
from fraudscore.tables.notation import Notation
from fraudscore.tables.reader import Table, require
from fraudscore.tables.sources import Source

_ROUNDED = r"^\d([.,]\d+)?E\+\d\d$"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows in memory. A column that was not asked for, or that some table lacks, is None."""

    inputs: Inputs
    values: Floats  # (n, d)
    y: Flags  # (n,) True for a fraud
    amount: Floats | None = None  # (n,) with NaN where a row has none
    known: Floats | None = None  # (n,) when it became known as a fraud, or infinity
    ids: Ints | None = None  # (n,) a hash of the id; 0 for none
    estimated: Flags | None = None  # (n,) whether `fraudscore export` estimated the label
    left_out: Floats | None = None  # (n,) the blocked payments that it dropped after this row

    def take(self, rows: Any) -> Self:
        columns = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return replace(self, **{name: c[rows] for name, c in columns.items() if c is not None})

    @property
    def time(self) -> Floats:
        if self.inputs.time is None:
            raise FraudscoreError("--since needs a model that was trained with --time")
        return self.values[:, self.inputs.time]

    def originals(self) -> Ints:
        """(n,) for each row, the first one with the same id and time: a retry repeats it."""
        first = np.arange(len(self.y))
        if self.ids is None:
            return first
        keys = np.where(self.ids == 0, first, self.ids ^ self.time.view(np.int64))
        if np.diff(np.sort(keys)).all():
            return first
        _, places, groups = np.unique(keys, return_index=True, return_inverse=True)
        return np.asarray(places[groups])

    def history(self) -> Seen | None:
        """What each row saw of its keys. A retry counts once, and sees what it first saw."""
        if not self.inputs.roles.keys or self.known is None:
            return None
        from fraudscore.history.replay import replay

        first = self.originals()
        if (is_first := first == np.arange(len(first))).all():
            return replay(self.inputs, self.values, self.known)
        known = np.full(len(first), np.inf)
        np.minimum.at(known, first, self.known)
        seen = replay(self.inputs, self.values[is_first], known[is_first])
        return np.asarray(seen[(is_first.cumsum() - 1)[first]])


class Reader:
    """Turns the chunks of some tables into values.

    Unless they must be `labelled`, a row with no label is one that is not known to be a fraud.
    """

    def __init__(
        self,
        inputs: Inputs,
        tables: Sequence[Table],
        *,
        labelled: bool = False,
        amounts: bool = False,
    ) -> None:
        for table in tables:
            require(
                table,
                inputs.names,
                " Name your own columns with --features A,B or --features all." * labelled,
            )
            require(table, [inputs.roles.label] * labelled, " Name the label column with --label.")
        self._labelled, self._amounts = labelled, amounts
        self.inputs, roles = inputs, inputs.roles
        self._numbers = [inputs.names[j] for j in inputs.of_kind(*NUMERIC)]
        self._booleans = [inputs.names[j] for j in inputs.of_kind("boolean")]
        self._times: dict[tuple[Source, str], TimeColumn] = {}
        if inputs.time is not None:
            for name in filter(None, (inputs.names[inputs.time], roles.reported)):
                having = [table for table in tables if has(table.schema, name)]
                self._times |= {
                    (source, name): c for source, c in time_columns(name, having).items()
                }

    def chunks(self, table: Table) -> Iterator[Chunk]:
        plain = [name for name in self._numbers if name not in self._booleans]
        return table.chunks(numeric=require(table, plain))

    def values(self, chunk: Chunk) -> Floats:
        inputs = self.inputs
        if not inputs.is_raw:
            return self._numbers_of(chunk)
        values = np.empty((len(chunk.frame), len(inputs.names)))
        if self._numbers:
            values[:, inputs.of_kind(*NUMERIC)] = self._numbers_of(chunk)
        for j in inputs.of_kind(*TEXTUAL):
            values[:, j] = codes(texts := chunk.texts(inputs.names[j]))
            if (
                any(inputs.names[j] in key for key in inputs.roles.keys)
                and (rounded := texts.str.contains(_ROUNDED)).any()
            ):
                problem = "a spreadsheet has rounded this key, as in 8.815E+15; save it as text"
                raise chunk.error(rounded.arg_true()[0], inputs.names[j], problem)
        if inputs.time is not None:
            name = inputs.names[inputs.time]
            values[:, inputs.time] = self._times[chunk.source, name].seconds(
                chunk, least=inputs.columns[inputs.time].least
            )
        return values

    def rows(self, chunk: Chunk) -> Dataset:
        roles, values, schema = self.inputs.roles, self.values(chunk), chunk.frame.schema
        y = np.zeros(len(values), bool)
        if self._labelled:
            y = chunk.labels(roles.label, roles.fraud_values)
        elif has(schema, roles.label) and (told := chunk.texts(roles.label).is_not_null()).any():
            part = chunk.filter(told)
            y[told.to_numpy()] = part.labels(roles.label, roles.fraud_values)
        chances, left_out = (_marks(chunk, name) for name in (ESTIMATED, LEFT_OUT))
        data = Dataset(self.inputs, values, y, estimated=chances > 0, left_out=left_out)
        if self._amounts:
            with suppress(FraudscoreError):  # No model needs them here, so they stop nothing.
                amount = chunk.numbers([roles.amount], blanks=[roles.amount])[:, 0]
                data = replace(data, amount=amount)
        if self.inputs.time is None:
            return data
        known, ids = data.time + roles.label_delay * DAY, np.zeros(len(y), np.int64)
        if roles.reported and has(schema, roles.reported):
            reported = self._times[chunk.source, roles.reported].seconds(chunk, blanks=True)
            known = np.where(np.isnan(reported), known, reported)
        if (texts := self.ids(chunk)) is not None:
            ids = texts.hash().to_numpy().view(np.int64) * texts.is_not_null().to_numpy()
        # An estimated fraud was never reported, so no history has counted it.
        return replace(data, known=np.where(y & (chances == 0), known, np.inf), ids=ids)

    def ids(self, chunk: Chunk) -> pl.Series | None:
        names = (name for name in (self.inputs.roles.id, "id") if has(chunk.frame.schema, name))
        return next(map(chunk.texts, names), None)

    def _numbers_of(self, chunk: Chunk) -> Floats:
        return chunk.numbers(self._numbers, blanks=self.inputs.fillable, booleans=self._booleans)


def codes(texts: pl.Series) -> Floats:
    """Each different text is hashed once."""
    distinct = texts.drop_nulls().unique()
    found = pl.Series([code(text) for text in distinct], dtype=pl.Float64)
    return texts.replace_strict(distinct, found, default=None, return_dtype=pl.Float64).to_numpy()


def read(tables: Sequence[Table], reader: Reader) -> Dataset:
    """All the rows of the tables. Several tables are joblib's tasks."""
    if not tables[1:]:
        return _read(reader, tables[0])
    from joblib import Parallel, delayed

    tasks = (delayed(_read)(reader, table) for table in tables)
    return _joined(reader.inputs, Parallel(n_jobs=-1, prefer="threads")(tasks))


def read_labelled(tables: Sequence[Table], inputs: Inputs, *, amounts: bool = False) -> Dataset:
    data = read(tables, Reader(inputs, tables, labelled=True, amounts=amounts))
    if not len(data.y):
        raise FraudscoreError(f"{tables[0].source} has a header but no rows")
    check_classes(data)
    return data


def check_classes(data: Dataset) -> None:
    if data.y.all() or not data.y.any():
        raise FraudscoreError(
            f"one class only: by {data.inputs.roles.label}, all {len(data.y):,} rows are "
            f"{'frauds' if data.y.any() else 'legitimate'}; both kinds of row are needed"
        )


def of_frame(inputs: Inputs, rows: Any) -> Dataset:
    """The rows of a pandas or polars frame."""
    if not hasattr(rows, "columns"):
        raise FraudscoreError("this model reads raw payments, so give it a pandas or polars frame")
    roles = inputs.roles
    wanted = set(map(fold, [*inputs.names, roles.id, "id", roles.label, roles.reported or ""]))
    positions(inputs.names, list(map(str, rows.columns)))
    rows = rows[[name for name in rows.columns if fold(str(name)) in wanted]]
    if not isinstance(rows, pl.DataFrame):  # A pandas column of objects may mix numbers and text.
        rows = rows.astype(dict.fromkeys(rows.columns[rows.dtypes == "object"], "string"))
    frame = pl.DataFrame(rows)
    table = _Frame(frame)
    return Reader(inputs, [table]).rows(next(table.chunks()))


class _Frame(Table):
    def __init__(self, frame: pl.DataFrame) -> None:
        self.source, self.schema, self._frame = Source(Path("the frame")), frame.schema, frame

    def chunks(self, numeric: Any = ()) -> Iterator[Chunk]:
        notation = Notation(lambda: iter([self._frame]), plain=True)
        yield Chunk(self.source, self._frame, np.arange(len(self._frame)), notation, "row")


def _read(reader: Reader, table: Table) -> Dataset:
    def parts() -> Iterator[Dataset]:
        with tqdm(desc="Reading", unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
            for chunk in reader.chunks(table):
                yield reader.rows(chunk)
                bar.update(len(chunk.frame))

    return _joined(reader.inputs, parts())


def _joined(inputs: Inputs, parts: Iterable[Dataset]) -> Dataset:
    # These grow in place, where joining the parts at the end would need the memory twice.
    kinds: dict[str, Any] = {"values": float, "y": bool, "amount": float, "known": float}
    kinds |= {"ids": np.int64, "estimated": bool, "left_out": float}
    grown = {name: bytearray() for name in kinds}
    for part in parts:
        for name, column in grown.items():
            if (cells := getattr(part, name)) is not None:
                column += np.ascontiguousarray(cells).data
    values, y, *others = (np.frombuffer(grown[name], kind) for name, kind in kinds.items())
    whole: list[Any] = [column if len(column) == len(y) else None for column in others]
    return Dataset(inputs, values.reshape(-1, len(inputs.names)), y, *whole)


def _marks(chunk: Chunk, name: str) -> Floats:
    """A column that only some exports have, with 0 for a blank."""
    if not has(chunk.frame.schema, name):
        return np.zeros(len(chunk.frame))
    return np.nan_to_num(chunk.numbers([name], blanks=[name])[:, 0])
