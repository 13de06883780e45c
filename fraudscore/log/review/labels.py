"""Analysts' labels: giving one, and finding the latest."""

from typing import Any

import sqlalchemy as sa

from fraudscore.log.database import Database
from fraudscore.log.reading import shown_at
from fraudscore.log.review.verdicts import Outcome, Verdict
from fraudscore.log.schema import payments
from fraudscore.log.writing import report_outcomes


def verdict_on(database: Database, payment_id: str) -> Verdict | None:
    """A payment's present verdict, or None if its id has no decision."""
    query = sa.select(payments).where(payments.c.id == payment_id, payments.c.time.is_not(None))
    with database.transaction() as connection:
        row = connection.execute(query).first()
    return Outcome.of(row).verdict if row else None


def label(database: Database, payment_id: str, fraud: bool | None, seen: Verdict) -> Verdict | None:
    """Save a label and return the verdict. Raises RefusedError if the old one is not `seen`."""
    report_outcomes(database, {payment_id: fraud}, expected={payment_id: seen})
    return verdict_on(database, payment_id)


def recent(database: Database, limit: int) -> list[dict[str, Any]]:
    """The payments that were labelled last, newest label first."""
    c = payments.c
    query = sa.select(c.time, c.id).where(c.outcome_before.is_not(None))
    with database.transaction() as connection:
        found = connection.execute(query.order_by(c.reported.desc()).limit(limit))
        return shown_at(connection, [(time, key) for time, key in found])
