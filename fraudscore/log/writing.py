"""Changing the decision log: decisions in, outcomes in, old rows out.

Every transaction takes its locks in one order, so that no two can deadlock:

1. new rows of `versions`, by version;
2. rows of `payments`, by id, all in one statement;
3. rows of `decisions`, which are touched only by whoever holds their id's row of `payments`.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from fraudscore.answers import Answers
from fraudscore.log.database import Database
from fraudscore.log.schema import (
    FRAUD,
    LEGITIMATE,
    UNKNOWN,
    decisions,
    is_latest,
    payments,
    versions,
)
from fraudscore.model import Model

BATCH = 2000  # Rows a transaction in bulk work, so that scoring never waits long for a lock.
PATIENCE = 0.05  # Seconds that decisions wait for a locked row, while all others wait for them.

Row = dict[str, Any]  # A row of `decisions`.
_POINTER = ("id", "time", "version", "decision")  # What `payments` holds of a decision.
_IS_DESCRIBED = sa.select(versions.c.version).where(versions.c.version == sa.bindparam("version"))


def rows_of(answers: Answers, ids: Iterable[Any], times: range) -> list[Row]:
    packed, size = answers.values.astype("<f8", copy=False).tobytes(), 8 * answers.values.shape[1]
    columns = ids, times, answers.decision.tolist(), answers.log2_ratio.tolist(), answers.amounts
    return [
        {
            "id": str(key),
            "time": time,
            "version": answers.model.version,
            "decision": decision,
            "log2_ratio": log2_ratio,
            "threshold": answers.threshold,
            "review_threshold": answers.review_threshold,
            "amount": amount,
            "features": packed[i * size : (i + 1) * size],
        }
        for i, (key, time, decision, log2_ratio, amount) in enumerate(zip(*columns, strict=True))
    ]


class DecisionWriter:
    """Commits decisions, and keeps each payment's row pointing at the one that counts.

    That is its latest block or, if it was never blocked, its latest decision. The order in which
    the decisions arrive makes no difference.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._add = database.insert(decisions, decisions.c.keys())
        insert = database.insert(payments, _POINTER)
        old, new = (sa.tuple_(c.decision == "block", c.time) for c in (payments.c, insert.excluded))
        self._supersede = insert.on_conflict_do_update(
            index_elements=[payments.c.id],
            set_={name: insert.excluded[name] for name in _POINTER[1:]},
            where=payments.c.time.is_(None) | (old < new),
        )

    def write(self, models: Iterable[Model], rows: Sequence[Row]) -> None:
        """Commit all the rows or none. `models` are those that scored them."""
        ranked = sorted(rows, key=lambda row: (row["id"], row["decision"] == "block", row["time"]))
        counting = {row["id"]: {name: row[name] for name in _POINTER} for row in ranked}
        database = self._database
        with database.writing(PATIENCE) as connection:
            for model in sorted(models, key=lambda model: model.version):
                if connection.scalar(_IS_DESCRIBED, {"version": model.version}) is None:
                    insert = database.insert(versions).on_conflict_do_nothing()
                    connection.execute(insert, _description(model))
            if rows:
                connection.execute(self._supersede, database.parameters([*counting.values()]))
                connection.execute(self._add, database.parameters(rows))


def lock_payments(database: Database, connection: sa.Connection, ids: Collection[str]) -> None:
    """Hold these ids' rows until the transaction ends. An id that has no row gets an empty one."""
    # An update locks the row that it finds, even where its condition then leaves the row alone.
    claim = database.insert(payments, ["id"]).on_conflict_do_update(
        index_elements=[payments.c.id], set_={"outcome": payments.c.outcome}, where=sa.false()
    )
    connection.execute(claim, database.parameters([{"id": key} for key in sorted(ids)]))


def report_outcomes(database: Database, frauds: Mapping[str, bool]) -> tuple[list[str], int]:
    """Record whether each id was a fraud, over any earlier report.

    Gives the ids that have no decision yet, and the number of earlier outcomes that it changed.
    """
    ids, now = sorted(frauds), time.time_ns()
    unknown: list[str] = []
    changed = 0
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        with database.writing() as connection:
            lock_payments(database, connection, batch)
            found = connection.execute(sa.select(payments).where(payments.c.id.in_(batch))).all()
            for fraud, outcome in ((True, FRAUD), (False, LEGITIMATE)):
                if new := [r for r in found if frauds[r.id] == fraud and r.outcome != outcome]:
                    update = payments.update().where(payments.c.id.in_([row.id for row in new]))
                    connection.execute(update.values(outcome=outcome, reported=now))
                    changed += sum(row.outcome != UNKNOWN for row in new)
        unknown += [row.id for row in found if row.time is None]
    return sorted(unknown), changed


def purge(database: Database, before: int) -> int:
    """Delete older decisions, and count them.

    An id's outcome, and the block that counts for it, stay for as long as it has a newer decision.
    """
    others = decisions.alias()
    is_recent = sa.exists().where(others.c.id == payments.c.id, others.c.time >= before)
    reported_lately = payments.c.time.is_(None) & (
        sa.func.coalesce(payments.c.reported, 0) >= before
    )
    deleted = 0
    for ids in _old_ids(database, before):
        started = time.monotonic()
        with database.writing() as connection:
            lock_payments(database, connection, ids)
            connection.execute(
                payments.delete().where(payments.c.id.in_(ids), ~is_recent, ~reported_lately)
            )
            # Adding 0 keeps the planner from reading every old decision through the time index.
            old = decisions.c.id.in_(ids) & (decisions.c.time + 0 < before)
            deleted += connection.execute(
                decisions.delete().where(old, ~sa.exists().where(is_latest))
            ).rowcount
        time.sleep(time.monotonic() - started)  # Leave the database free for half of the time.
    return deleted


def _old_ids(database: Database, before: int) -> Iterator[set[str]]:
    """In batches, the ids of old decisions, and then of old outcomes that never had a decision."""
    oldest = sa.select(decisions.c.id, decisions.c.time).order_by(decisions.c.time)
    since = 0
    while True:
        with database.transaction() as connection:
            left = oldest.where(decisions.c.time >= since, decisions.c.time < before)
            rows = connection.execute(left.limit(BATCH)).all()
            if not rows:
                break
            since = rows[-1].time + 1
            # Two servers can decide in the same nanosecond, and a batch must not part them.
            tied = connection.execute(oldest.where(decisions.c.time == rows[-1].time)).all()
        yield {row.id for row in (*rows, *tied)}
    unmatched = payments.c.decision.is_(None) & (payments.c.reported < before)
    while True:
        with database.transaction() as connection:
            ids = set(connection.scalars(sa.select(payments.c.id).where(unmatched).limit(BATCH)))
        if not ids:
            return
        yield ids


def _description(model: Model) -> dict[str, Any]:
    return {
        "version": model.version,
        "features": model.inputs.names,
        "inputs": msgspec.to_builtins(model.inputs),
        "edges": model.reference.edges.tolist(),
        "shares": model.reference.shares.tolist(),
    }
