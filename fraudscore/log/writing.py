"""Changing the decision log: decisions in, and outcomes in.

Every transaction takes its locks in one order, so that no two can deadlock:

1. new rows of `versions`, by version;
2. rows of `payments`, by id, all in one statement;
3. rows of `keys`, by code, all in one statement;
4. rows of `decisions`, which are touched only by whoever holds their id's row of `payments`.
"""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from fraudscore.log import versions
from fraudscore.log.database import Bulk, Database, among
from fraudscore.log.review.verdicts import Outcome, Verdict
from fraudscore.log.rows import Row
from fraudscore.log.schema import (
    FRAUD,
    TRIAL_STATE,
    UNKNOWN,
    decisions,
    payments,
)
from fraudscore.model import Model

BATCH = 2000  # Rows a transaction in bulk work, so that scoring never waits long for a lock.
PATIENCE = 0.05  # Seconds that decisions wait for a locked row, while all others wait for them.
HISTORY_PATIENCE = 0.25  # Replicas queue for a busy merchant's row as a matter of course.

_POINTER = ("id", "time", "version", "decision", *TRIAL_STATE)  # In `payments` too.


class DecisionWriter:
    """Commits decisions, and keeps each payment's row pointing at the one that counts.

    That is its latest block or, if it was never blocked, its latest decision. The order in which
    the decisions arrive makes no difference.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._statements = cache(self._compile)

    def _compile(self, names: tuple[str, ...]) -> list[tuple[Bulk, Callable[[Row], Any]]]:
        """For `payments` and `decisions`, the insert of rows with these columns, and its cells."""
        database, pointer = self._database, [name for name in _POINTER if name in names]
        insert = database.insert(payments, pointer)
        block: Any = sa.literal_column("'block'")
        old, new = (sa.tuple_(c.decision == block, c.time) for c in (payments.c, insert.excluded))
        supersede = insert.on_conflict_do_update(
            index_elements=[payments.c.id],
            set_={name: insert.excluded[name] for name in _POINTER[1:]},
            where=payments.c.time.is_(None) | (old < new),
        )
        return [
            (database.bulk(supersede, pointer), itemgetter(*pointer)),
            (database.bulk(database.insert(decisions, names), names), itemgetter(*names)),
        ]

    def write(
        self,
        models: Iterable[Model],
        rows: Sequence[Row],
        waiting: Collection[str] = (),
        decide: Callable[[sa.Connection], list[Row]] | None = None,
    ) -> None:
        """Commit all the rows or none. `models` are those that score them.

        The ids that are `waiting` need their history, so `decide` gives their rows once it can
        have their locks.
        """
        database = self._database
        with database.writing(HISTORY_PATIENCE if decide else PATIENCE) as connection:
            for model in sorted(models, key=lambda model: model.version):
                versions.describe(database, connection, model)
            if decide:
                database.lock(connection, payments, [*waiting, *(row["id"] for row in rows)])
                rows = [*rows, *decide(connection)]
            if rows:
                # Only a trial's rows have its columns, so that no others pay for them.
                names = (*max(rows, key=len),)
                blank = dict.fromkeys(names)
                rows = [row if len(row) == len(names) else blank | row for row in rows]
                ranked = sorted(rows, key=lambda r: (r["id"], r["decision"] == "block", r["time"]))
                counting = {row["id"]: row for row in ranked}.values()
                for (insert, cells), new in zip(
                    self._statements(names), (counting, rows), strict=True
                ):
                    insert(connection, *zip(*map(cells, new), strict=True))


def report_outcomes(
    database: Database,
    frauds: Mapping[str, bool | None],
    *,
    correct: bool = True,
    expected: Mapping[str, Verdict] | None = None,
) -> tuple[list[str], int]:
    """Record whether each id was a fraud and, with `correct`, replace any earlier report.

    With `expected`, these are an analyst's labels. Each replaces only the verdict that the analyst
    saw, or else RefusedError is raised, and None takes a label back.

    Gives the ids that the log does not know yet, and the number of earlier outcomes that changed.
    """
    ids, now = sorted(frauds), time.time_ns()
    record = database.upsert(payments, ["id", *Outcome._fields])
    unknown: list[str] = []
    changed = 0
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        with database.writing() as connection:
            database.lock(connection, payments, batch)
            query = sa.select(payments).where(among(connection, payments.c.id, batch))
            found = connection.execute(query).all()
            old = dict.fromkeys(batch, Outcome()) | {row.id: Outcome.of(row) for row in found}
            wanted = (
                (key, was.labelled(frauds[key], now, expected[key]))
                if expected
                else (key, was.told(frauds[key], now))
                for key, was in old.items()
                if correct or was.outcome == UNKNOWN
            )
            if new := {key: outcome for key, outcome in wanted if outcome != old[key]}:
                record(connection, new, *zip(*new.values(), strict=True))
            moved = {key: to.outcome for key, to in new.items() if to.outcome != old[key].outcome}
            if counted := [
                (row.counted, moved[row.id] == FRAUD)
                for row in found
                if row.counted and row.id in moved and FRAUD in (row.outcome, moved[row.id])
            ]:
                from fraudscore.history.keeping import History  # It needs numba.

                History(database).report(connection, counted)
        changed += sum(old[key].outcome != UNKNOWN for key in moved)
        unknown += set(batch) - {row.id for row in found if row.time or row.counted}
    return sorted(unknown), changed
