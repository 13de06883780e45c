"""The review queue: the reviewed and blocked payments that have no outcome yet."""

from typing import Any, Literal

import sqlalchemy as sa

from fraudscore.log import reading
from fraudscore.log.database import Database
from fraudscore.log.reading import Place, Window
from fraudscore.log.schema import UNKNOWN, decisions, payments

FLAGGED = ("review", "block")

_IS_WAITING = payments.c.decision.in_(FLAGGED) & (payments.c.outcome == UNKNOWN)
_AMOUNT = sa.func.coalesce(decisions.c.amount, float("-inf"))


def page(
    database: Database, order: Literal["newest", "amount"], limit: int, after: Place | None
) -> tuple[dict[str, Any], Place | None]:
    """One page with the length of the whole queue, and the `after` of the next page."""
    with database.transaction() as connection:
        count = connection.scalar(sa.select(sa.func.count()).where(_IS_WAITING))
    if order == "newest":
        everything = Window.between(None, None)
        listed, last = reading.page(database, everything, limit, FLAGGED, [UNKNOWN], after)
    else:
        with database.transaction() as connection:
            places = _largest(connection, limit + 1, after)
            found = reading.shown_at(connection, places[:limit])
        # Two servers can decide in the same nanosecond, and only one of those payments may wait.
        listed = [payment for payment in found if payment["fraud"] is None]
        last = places[limit - 1] if len(places) > limit else None
    return {"waiting": count, "payments": listed}, last


def _largest(connection: sa.Connection, limit: int, after: Place | None) -> list[Place]:
    """The waiting payments with the largest amounts.

    Decisions are matched to payments by time alone, so the query reads two indexes and no table.
    """
    d = decisions.c
    rank = (_AMOUNT, d.time, d.id)
    is_flagged = d.decision != sa.literal_column("'allow'")  # A literal admits the partial index.
    times = sa.select(payments.c.time).where(_IS_WAITING)
    query = sa.select(d.time, d.id).where(is_flagged, d.time.in_(times))
    if after:
        last = sa.select(*rank).where(d.time == after[0], d.id == after[1])
        query = query.where(sa.tuple_(*rank) < last.correlate(None).scalar_subquery())
    query = query.order_by(*(part.desc() for part in rank)).limit(limit)
    return [(time, key) for time, key in connection.execute(query)]
