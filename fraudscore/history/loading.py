"""Filling the history from tables of past payments."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import compress
from typing import Any

import numpy as np
import sqlalchemy as sa
from tqdm import tqdm

from fraudscore.arrays import Floats
from fraudscore.errors import FraudscoreError
from fraudscore.history.keeping import History, mark_loaded
from fraudscore.history.totals import key_codes
from fraudscore.inputs import times
from fraudscore.inputs.conversion import missing_keys
from fraudscore.inputs.dataset import Dataset, Reader
from fraudscore.inputs.description import Inputs, Roles
from fraudscore.inputs.names import MAX_ID_LENGTH, fold, is_id
from fraudscore.log.database import Database
from fraudscore.log.schema import decisions, payments, versions
from fraudscore.log.versions import inputs_of
from fraudscore.log.writing import report_outcomes
from fraudscore.tables.chunks import Chunk
from fraudscore.tables.reader import Table

BATCH = 8000  # Payments a transaction. A running service waits for one at most.


def load(database: Database, inputs: Inputs, tables: Sequence[Table]) -> Counter[str]:
    """Count each payment once, and each fraud as known. Totals do not depend on the rows' order.

    Payments that the log holds are counted too, for keys that their models did not keep up. The
    keys are marked as loaded only at the end, so a load that dies is simply run again.
    """
    if not inputs.roles.keys:
        raise FraudscoreError("this model has no history to load; it was trained without --history")
    reader, history, tally = Reader(inputs, tables), History(database), Counter[str]()
    with tqdm(desc="Loading", unit=" payments", unit_scale=True, disable=None, leave=False) as bar:
        for chunk in (chunk for table in tables for chunk in reader.chunks(table)):
            data = reader.rows(chunk)
            ids, order = _ids(reader, chunk, data), np.argsort(data.time, kind="stable")
            if len(order) and data.time[order[-1]] > time.time() + times.MAX_AHEAD:
                raise chunk.error(int(order[-1]), inputs.names[inputs.time or 0], times.AHEAD)
            for start in range(0, len(order), BATCH):
                rows = order[start : start + BATCH]
                batch = [ids[row] for row in rows.tolist()]
                names, new = _count(database, history, inputs, batch, data.values[rows])
                assert data.known is not None
                frauds = {
                    names[i]: True for i in np.flatnonzero(np.isfinite(data.known[rows])).tolist()
                }
                report_outcomes(database, frauds, correct=False)
                tally.update(payments=len(batch), frauds=len(frauds), new=new)
                bar.update(len(batch))
    if not tally["payments"]:
        raise FraudscoreError(f"{tables[0].source} has a header but no rows")
    for own, ids, values in _logged(database, inputs):
        tally.update(logged=_count(database, history, own, ids, values)[1])
    mark_loaded(database, inputs)
    return tally


def _count(
    database: Database, history: History, inputs: Inputs, ids: list[str], values: Floats
) -> tuple[list[str], int]:
    with database.writing() as connection:
        database.lock(connection, payments, ids)
        return history.load(connection, inputs, ids, values)


def _logged(database: Database, wanted: Inputs) -> Iterator[tuple[Inputs, list[str], Floats]]:
    """The payments that were served without some of these keys, but with the inputs for them."""
    with database.transaction() as connection:
        served = inputs_of(connection, connection.scalars(sa.select(versions.c.version)).all())
    for version, inputs in served.items():
        texts = {fold(name): name for name in inputs.as_text}
        usable = [
            tuple(texts[fold(n)] for n in key)
            for key in missing_keys(inputs, wanted)
            if texts.keys() >= set(map(fold, key))
        ]
        if not usable or inputs.time is None or inputs.amount is None:
            continue
        own, since = (
            Inputs(inputs.columns, Roles(amount=inputs.roles.amount, keys=tuple(usable))),
            -1,
        )
        c = decisions.c
        query = sa.select(c.id, c.time, c.features).where(c.version == version).order_by(c.time)
        while True:
            with database.transaction() as connection:
                rows = connection.execute(query.where(c.time > since).limit(BATCH)).all()
            if not rows:
                break
            since = rows[-1].time
            values = np.frombuffer(b"".join(row.features for row in rows), "<f8").reshape(
                len(rows), -1
            )
            is_past = values[:, inputs.time] < time.time() + times.MAX_AHEAD
            yield own, list(compress((row.id for row in rows), is_past)), values[is_past]


def _ids(reader: Reader, chunk: Chunk, data: Dataset) -> list[str]:
    """A payment with no id is known by its time, amount and keys."""
    cells = reader.ids(chunk)
    ids: list[Any] = [None] * len(data.y) if cells is None else cells.to_list()
    if (
        cells is not None
        and ((cells.str.len_chars() > MAX_ID_LENGTH) | cells.str.contains("\0", literal=True)).any()
    ):
        row = next(row for row, text in enumerate(ids) if not is_id(text or ""))
        raise chunk.error(row, cells.name, f"an id may have {MAX_ID_LENGTH} characters, and no NUL")
    if cells is None or cells.has_nulls():
        inputs = data.inputs
        columns: list[Any] = [
            data.time,
            data.values[:, inputs.amount],
            key_codes(inputs, data.values),
        ]
        facts: Floats = np.column_stack(columns)
        ids = [
            key or blake2b(row, digest_size=12).hexdigest()
            for key, row in zip(ids, facts, strict=True)
        ]
    return ids
