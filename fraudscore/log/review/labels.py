"""Analysts' labels: giving one, and finding the latest."""

from typing import Any

import sqlalchemy as sa

from fraudscore.log.database import Database
from fraudscore.log.reading import shown_at
from fraudscore.log.review.verdicts import Outcome, Verdict
from fraudscore.log.schema import payments
from fraudscore.log.writing import report_outcomes


def verdict_on(database: Database, payment_id: str) -> Verdict | None:
    """None for an id that has no decision."""
    query = sa.select(payments).where(payments.c.id == payment_id, payments.c.time.is_not(None))
    with database.transaction() as connection:
        row = connection.execute(query).first()
    return Outcome.of(row).verdict if row else None


def label(database: Database, payment_id: str, fraud: bool | None, seen: Verdict) -> Verdict | None:
    """Give the verdict that then holds. Raises RefusedError unless the one before was `seen`."""
    report_outcomes(database, {payment_id: fraud}, expected={payment_id: seen})
    return verdict_on(database, payment_id)


def recent(database: Database, limit: int) -> list[dict[str, Any]]:
    """The payments that were labelled last, newest label first."""
    c = payments.c
    query = sa.select(c.time, c.id).where(c.outcome_before.is_not(None))
    with database.transaction() as connection:
        found = connection.execute(query.order_by(c.reported.desc()).limit(limit))
        return shown_at(connection, [(time, key) for time, key in found])
