"""Deleting old rows from the log, under the order of locks that `writing` gives."""

import time
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from fraudscore.log.database import Database
from fraudscore.log.schema import decisions, is_latest, keys, loaded_keys, payments
from fraudscore.log.writing import BATCH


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
    with database.writing() as connection:  # First, so that no load counts a forgotten id again.
        earlier = connection.scalar(sa.select(sa.func.max(loaded_keys.c.purged_before))) or 0
        connection.execute(
            loaded_keys.update().values(
                purged_at=time.time_ns(), purged_before=max(earlier, before)
            )
        )
    for ids in _old_ids(database, before):
        started = time.monotonic()
        with database.writing() as connection:
            database.lock(connection, payments, ids)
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


def forget_keys(database: Database, before: int) -> int:
    """Delete the history of the keys that have made no payment since then, and count them."""
    # No payment may go on saying that it was counted by a key that is gone.
    for ids in _batches(database, payments.c.id, payments.c.counted_at < before // 10**9):
        with database.writing() as connection:
            database.lock(connection, payments, ids)
            old = payments.c.id.in_(ids)
            connection.execute(payments.update().where(old).values(counted=None, counted_at=None))
    is_idle, forgotten = sa.func.coalesce(keys.c.paid, 0) < before // 10**9, 0
    for codes in _batches(database, keys.c.code, is_idle):
        with database.writing() as connection:
            database.lock(connection, keys, codes)
            forgotten += connection.execute(
                keys.delete().where(keys.c.code.in_(codes), is_idle)
            ).rowcount
    return forgotten


def _old_ids(database: Database, before: int) -> Iterator[set[str]]:
    """In batches, the ids of old decisions, and then of old outcomes and loaded payments."""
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
    c = payments.c
    age = sa.func.coalesce(c.reported, c.counted_at * 10**9, 0)
    yield from _batches(database, c.id, c.decision.is_(None) & (age < before))


def _batches(database: Database, key: sa.Column[Any], wanted: Any) -> Iterator[set[Any]]:
    """The keys of the wanted rows, in one pass over their table."""
    query = first = sa.select(key).where(wanted).order_by(key).limit(BATCH)
    while True:
        with database.transaction() as connection:
            if not (found := connection.scalars(query).all()):
                return
        yield set(found)
        query = first.where(key > found[-1])
