"""Repairing the payments whose block was hidden during a rolling upgrade.

A payment's latest block is the decision that counts. A replica of release 0.1.0 makes the latest
decision count instead, and it may go on writing for a while after the log has been migrated.
"""

import sqlalchemy as sa

from fraudscore.log.database import Database
from fraudscore.log.schema import TRIAL_STATE, decisions, payments
from fraudscore.log.writing import BATCH

_IS_BLOCK = decisions.c.decision == "block"


def restore_blocks(database: Database) -> int:
    """Make each such payment's latest block count again, and return how many there were."""
    is_hidden = payments.c.decision != "block"
    blocked = sa.select(decisions.c.id).where(_IS_BLOCK)
    with database.transaction() as connection:
        hidden = sa.select(payments.c.id).where(is_hidden, payments.c.id.in_(blocked))
        ids = connection.scalars(hidden).all()
    latest = blocked.where(decisions.c.id == payments.c.id).order_by(decisions.c.time.desc())
    restored = {
        name: latest.with_only_columns(decisions.c[name]).limit(1).scalar_subquery()
        for name in ("time", "version", "decision", *TRIAL_STATE)
    }
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        with database.writing() as connection:
            database.lock(connection, payments, batch)
            connection.execute(payments.update().where(payments.c.id.in_(batch)).values(restored))
    return len(ids)
