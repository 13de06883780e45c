"""Reading many recent payments from the log, as arrays.

The database joins each column into one value. A driver gives up the interpreter for every row that
it fetches, so in a busy service a row at a time would take minutes, and slow scoring meanwhile.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa

from fraudscore.arrays import Floats, Ints, Seen
from fraudscore.log.reading import Window
from fraudscore.log.schema import END_OF_TIME, as_live_read, decisions, is_latest, payments, read_by

PAGE = 4000  # Decisions that are read and scored at a time.


@dataclass(frozen=True)
class Group:
    """Payments that were logged with the inputs of one version."""

    version: str
    first: int  # The times of the first decision and the last.
    last: int
    ids: list[str]
    outcomes: Ints
    amounts: Floats  # NaN where none was sent.
    values: Floats
    seen: Seen | None  # (n, keys x totals)


def groups(connection: sa.Connection, limit: int) -> Iterator[Group]:
    """The payments behind the newest `limit` decisions. Each id counts once."""
    c, is_sqlite = decisions.c, connection.dialect.name == "sqlite"

    def array(column: Any) -> Any:
        return sa.cast(
            (sa.func.json_group_array if is_sqlite else sa.func.json_agg)(column), sa.Text
        )

    def joined(column: Any) -> Any:
        whole = sa.func.group_concat(column, "") if is_sqlite else sa.func.string_agg(column, b"")
        return sa.cast(whole, sa.LargeBinary)

    query: Any = sa.select(read_by(decisions), sa.func.min(c.time), sa.func.max(c.time))
    query = query.add_columns(*map(array, (c.id, payments.c.outcome, c.amount)))
    query = query.add_columns(*(joined(as_live_read(name)) for name in ("features", "seen")))
    query = query.join_from(decisions, payments, is_latest).group_by("read_by")
    for until, since in pairwise(_page_ends(connection, limit)):
        page = connection.execute(query.where(Window(since, until).holds(decisions)))
        for version, first, last, *arrays, values, seen in page.all():
            ids, outcomes, amounts = map(msgspec.json.decode, arrays)
            yield Group(
                version,
                first,
                last,
                ids,
                np.array(outcomes),
                np.array(amounts, float),
                np.frombuffer(bytearray(values), "<f8").reshape(len(ids), -1),
                np.frombuffer(seen, "<f4").reshape(len(ids), -1) if seen else None,
            )


def _page_ends(connection: sa.Connection, limit: int) -> Iterator[int]:
    time = decisions.c.time
    yield (end := END_OF_TIME)
    while end and limit > 0:
        older = sa.select(time).where(time < end).order_by(time.desc())
        yield (end := connection.scalar(older.offset(min(limit, PAGE) - 1).limit(1)) or 0)
        limit -= PAGE
