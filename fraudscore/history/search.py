"""Finding the decisions on one key's payments, along the chain that `keeping` describes."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import sqlalchemy as sa

from fraudscore.errors import FraudscoreError
from fraudscore.history.records import unpacked
from fraudscore.history.totals import key_code, key_name
from fraudscore.inputs.categories import code
from fraudscore.inputs.names import listing
from fraudscore.log.database import Database
from fraudscore.log.reading import Place, Window, shown_at
from fraudscore.log.schema import decisions, keys, loaded_keys, payments

MAX_STEPS = 2000  # A page ends here even if it is not full, and gives a cursor.

_PAYMENT = sa.select(payments).where(payments.c.id == sa.bindparam("id"))
_DECIDED = (
    sa.select(payments)
    .join(decisions, decisions.c.id == payments.c.id)
    .where(decisions.c.time == sa.bindparam("time"))
)


def page(
    database: Database,
    window: Window,
    limit: int,
    kinds: Collection[str],
    outcomes: Collection[int],
    after: Place | None,
    key: str,
) -> tuple[list[dict[str, Any]], Place | None]:
    """As `reading.page`, for a key such as `card:c1` or `card+merchant:c1+m7`."""
    names, _, text = key.partition(":")
    parts = names.split("+")
    if not text or len(values := text.split("+", len(parts) - 1)) < len(parts):
        raise FraudscoreError("key must be a name and a value, as in card:c1; write a + as %2B")
    wanted = int(key_code(dict(zip(parts, (np.array([code(v)]) for v in values), strict=True)))[0])
    places: list[Place] = []
    with database.transaction() as connection:
        if key_name(parts) not in (
            known := connection.scalars(sa.select(loaded_keys.c.name)).all()
        ):
            raise FraudscoreError(
                f"{listing([names])} is not a key; the keys are {listing(known) or 'none'}"
            )
        chain = _chain(connection, wanted, after and after[1])
        for row in islice(chain, MAX_STEPS):
            after = (row.time, row.id)
            in_window = window.since <= row.time < window.until and window.version in (
                None,
                row.version,
            )
            if in_window and row.decision in kinds and row.outcome in outcomes:
                places.append(after)
            if len(places) == limit:
                break
        return shown_at(connection, places), after if next(chain, None) else None


def _chain(connection: sa.Connection, wanted: int, after: str | None) -> Iterator[Any]:
    if after:
        moment = _previous(connection.execute(_PAYMENT, {"id": after}).first(), wanted)
    else:
        moment = connection.scalar(sa.select(keys.c.latest).where(keys.c.code == wanted))
    while moment and moment > 0:
        rows = connection.execute(_DECIDED, {"time": moment}).all()
        # Two servers can decide in the same nanosecond, and `purge` ends a chain early.
        if (row := next((r for r in rows if _previous(r, wanted) is not None), None)) is None:
            return
        yield row
        moment = _previous(row, wanted)


def _previous(payment: Any, wanted: int) -> int | None:
    records = unpacked(payment and payment.counted)
    return next(iter(records["previous"][records["code"] == wanted].tolist()), None)
