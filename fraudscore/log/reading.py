"""Looking up decisions in the log."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from typing import Any, Self

import msgspec
import numpy as np
import sqlalchemy as sa

from fraudscore.answers import DECISIONS
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.description import Inputs
from fraudscore.log.database import Database
from fraudscore.log.schema import (
    OUTCOMES,
    UNKNOWN,
    decisions,
    is_latest,
    iso,
    nanoseconds,
    payments,
    versions,
)


@dataclass(frozen=True)
class Window:
    """A span of the log's time, in nanoseconds, perhaps for one version alone."""

    since: int  # Included.
    until: int  # Not included.
    version: str | None = None

    @classmethod
    def between(
        cls, since: datetime | None, until: datetime | None, version: str | None = None
    ) -> Self:
        """With no bounds, from the first decision until now."""
        window = cls(
            nanoseconds(since) if since else 0,
            nanoseconds(until) if until else time.time_ns(),
            version,
        )
        if until and window.since > window.until:
            raise FraudscoreError("since is after until")
        return window

    def holds(self, table: sa.Table) -> sa.ColumnElement[bool]:
        in_time = (table.c.time >= self.since) & (table.c.time < self.until)
        return in_time if self.version is None else in_time & (table.c.version == self.version)


def newest(
    connection: sa.Connection,
    window: Window,
    limit: int,
    kinds: Collection[str] = DECISIONS,
    outcomes: Collection[int] = OUTCOMES,
) -> list[Any]:
    """The latest decisions of the `limit` newest ids, each with its outcome."""
    keys: list[Any] = []
    for decision, outcome in product(set(kinds), set(outcomes)):  # Each is one range of an index.
        state = (payments.c.decision == decision) & (payments.c.outcome == outcome)
        query = sa.select(payments.c.time, payments.c.id).where(state, window.holds(payments))
        keys += connection.execute(query.order_by(payments.c.time.desc()).limit(limit))
    ids = [key.id for key in sorted(keys, reverse=True)[:limit]]
    rows = sa.select(decisions, payments.c.outcome).where(is_latest, payments.c.id.in_(ids))
    chosen = {tuple(key) for key in keys}  # An id may have been decided again in the meantime.
    found = [row for row in connection.execute(rows) if (row.time, row.id) in chosen]
    return sorted(found, key=lambda row: -row.time)


def recent(
    database: Database,
    window: Window,
    limit: int,
    kinds: Collection[str],
    outcomes: Collection[int],
) -> list[dict[str, Any]]:
    with database.transaction() as connection:
        return _shown(connection, newest(connection, window, limit, kinds, outcomes))


def decisions_on(database: Database, payment_id: str, limit: int) -> list[dict[str, Any]]:
    """The decisions on one id, newest first."""
    query = sa.select(decisions, payments.c.outcome).join(payments, payments.c.id == decisions.c.id)
    query = query.where(decisions.c.id == payment_id).order_by(decisions.c.time.desc())
    with database.transaction() as connection:
        return _shown(connection, connection.execute(query.limit(limit)).all())


def inputs_of(connection: sa.Connection, wanted: Collection[str]) -> dict[str, Inputs]:
    """The inputs of each of these versions."""
    return {
        row.version: msgspec.convert(row.inputs, Inputs)
        if row.inputs
        else Inputs.numbers(row.features, row.fill)
        for row in connection.execute(sa.select(versions).where(versions.c.version.in_(wanted)))
    }


def _shown(connection: sa.Connection, rows: Sequence[Any]) -> list[dict[str, Any]]:
    inputs = inputs_of(connection, {row.version for row in rows})
    return [
        {
            "id": row.id,
            "time": iso(row.time),
            "model_version": row.version,
            "log2_ratio": row.log2_ratio,
            "threshold": row.threshold,
            "review_threshold": row.review_threshold,
            "decision": row.decision,
            "amount": row.amount,
            "fraud": None if row.outcome == UNKNOWN else bool(row.outcome),
            "features": {
                name: None if math.isnan(value) else value
                for name, value in zip(
                    inputs[row.version].names,
                    np.frombuffer(row.features, "<f8").tolist(),
                    strict=True,
                )
            },
        }
        for row in rows
    ]
