"""Changing the decision log: decisions in, outcomes in, old rows out.

Each transaction takes its ids in sorted order, so that two of them cannot deadlock.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from fraudscore.answers import Answers
from fraudscore.log.database import Database
from fraudscore.log.schema import FRAUD, LEGITIMATE, decisions, payments, versions
from fraudscore.model import Model

BATCH = 2000  # Rows a transaction in bulk work, so that scoring never waits long for a lock.

Row = dict[str, Any]  # A row of `decisions`.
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
    """Commits decisions, and keeps each payment's row pointing at its latest one."""

    def __init__(self, database: Database) -> None:
        self._database = database
        insert = database.insert(payments)
        self._supersede = insert.on_conflict_do_update(
            index_elements=[payments.c.id],
            set_={name: insert.excluded[name] for name in ("time", "version", "decision")},
            where=payments.c.time.is_(None) | (payments.c.time < insert.excluded.time),
        )

    def write(self, models: Iterable[Model], rows: Sequence[Row]) -> None:
        """Commit all the rows or none. `models` are those that scored them."""
        latest = [
            {
                "id": row["id"],
                "time": row["time"],
                "version": row["version"],
                "decision": row["decision"],
            }
            for row in sorted(rows, key=lambda row: row["id"])
        ]
        with self._database.transaction() as connection:
            for model in sorted(models, key=lambda model: model.version):
                if connection.scalar(_IS_DESCRIBED, {"version": model.version}) is None:
                    insert = self._database.insert(versions).on_conflict_do_nothing()
                    connection.execute(insert, _description(model))
            if rows:
                connection.execute(decisions.insert(), rows)
                connection.execute(self._supersede, latest)


def report_outcomes(database: Database, frauds: Mapping[str, bool]) -> tuple[list[str], int]:
    """Record whether each id was a fraud, over any earlier report.

    Gives the ids that have no decision yet, and the number of earlier outcomes that it changed.
    """
    insert = database.insert(payments)
    correct = insert.on_conflict_do_update(
        index_elements=[payments.c.id],
        set_={"outcome": insert.excluded.outcome, "reported": insert.excluded.reported},
        where=payments.c.outcome != insert.excluded.outcome,
    )
    ids, now = sorted(frauds), time.time_ns()
    unknown: list[str] = []
    changed = 0
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        rows = [
            {"id": i, "outcome": FRAUD if frauds[i] else LEGITIMATE, "reported": now} for i in batch
        ]
        with database.transaction() as connection:
            found = connection.execute(sa.select(payments).where(payments.c.id.in_(batch))).all()
            connection.execute(correct, rows)
        unknown += set(batch) - {row.id for row in found if row.time is not None}
        changed += sum(row.outcome == (LEGITIMATE if frauds[row.id] else FRAUD) for row in found)
    return sorted(unknown), changed


def purge(database: Database, before: int) -> int:
    """Delete older decisions, and count them. An outcome goes with its id's last decision."""
    deleted = 0
    while True:
        started = time.monotonic()
        with database.transaction() as connection:
            oldest = (
                sa.select(decisions.c.time)
                .where(decisions.c.time < before)
                .order_by(decisions.c.time)
            )
            last = connection.scalar(oldest.offset(BATCH).limit(1))
            cut = before if last is None else last + 1
            ids = sa.select(decisions.c.id).where(decisions.c.time < cut)
            connection.execute(
                payments.delete().where(payments.c.id.in_(ids), payments.c.time < cut)
            )
            deleted += connection.execute(decisions.delete().where(decisions.c.time < cut)).rowcount
            if cut == before:
                unmatched = payments.c.decision.is_(None) & (payments.c.reported < before)
                connection.execute(payments.delete().where(unmatched))
                return deleted
        time.sleep(time.monotonic() - started)  # SQLite's lock is not fair: leave it free a while.


def _description(model: Model) -> dict[str, Any]:
    return {
        "version": model.version,
        "features": model.inputs.names,
        "inputs": msgspec.to_builtins(model.inputs),
        "edges": model.reference.edges.tolist(),
        "shares": model.reference.shares.tolist(),
    }
