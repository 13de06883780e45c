"""Looking up decisions in the log."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product
from types import SimpleNamespace
from typing import Any, Self

import sqlalchemy as sa

from fraudscore.answers import DECISIONS
from fraudscore.errors import FraudscoreError
from fraudscore.log import rows
from fraudscore.log.database import Database, among, in_python_order
from fraudscore.log.review.verdicts import Outcome
from fraudscore.log.schema import (
    END_OF_TIME,
    INPUT_COLUMNS,
    OUTCOMES,
    decisions,
    is_latest,
    iso,
    nanoseconds,
    payments,
)
from fraudscore.log.versions import inputs_of, model_of

Place = tuple[int, str]  # A decision's time and id, by which listings are ordered.

_WITH_OUTCOME = sa.select(decisions, *payments.c[Outcome._fields])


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
        """The window between two times. With no `until`, it includes times in the future."""
        window = cls(
            nanoseconds(since) if since else 0,
            nanoseconds(until) if until else END_OF_TIME,
            version,
        )
        if window.since > window.until:
            raise FraudscoreError("since is after until")
        return window

    def holds(self, table: sa.Table) -> sa.ColumnElement[bool]:
        in_time = (table.c.time >= self.since) & (table.c.time < self.until)
        return in_time if self.version is None else in_time & (table.c.version == self.version)


def newest_scored(connection: sa.Connection, window: Window, limit: int) -> list[Any]:
    """The newest `limit` payments that the window's version scored, with its own log2 ratios.

    These include recent payments that a trial decided while this version was live.
    """
    places = _places(connection, replace(window, version=None), limit, DECISIONS, OUTCOMES, None)
    found = [
        row if row.version == window.version else _with_live(row, "log2_ratio")
        for row in _at(connection, places)
        if window.version in (row.version, row.live_version)
    ]
    if len(found) < limit == len(places):  # Other versions decided some, so look further back.
        older = _places(connection, window, limit - len(found), DECISIONS, OUTCOMES, places[-1])
        found += _at(connection, older)
    return found


def page(
    database: Database,
    window: Window,
    limit: int,
    kinds: Collection[str],
    outcomes: Collection[int],
    after: Place | None,
) -> tuple[list[dict[str, Any]], Place | None]:
    """Decisions that count, newest first, and the `after` of the next page if there is one."""
    with database.transaction() as connection:
        places = _places(connection, window, limit + 1, kinds, outcomes, after)
        shown = shown_at(connection, places[:limit])
    return shown, places[limit - 1] if len(places) > limit else None


def decisions_on(database: Database, payment_id: str, limit: int) -> list[dict[str, Any]]:
    """The decision that counts for one id, with its reasons, and then its others, newest first."""
    query = _WITH_OUTCOME.join(payments, payments.c.id == decisions.c.id)
    query = query.where(decisions.c.id == payment_id)
    query = query.order_by(decisions.c.time != payments.c.time, decisions.c.time.desc())
    with database.transaction() as connection:
        found = connection.execute(query.limit(limit)).all()
        if not found:
            return []
        first = found[0]
        listed, model = _shown(connection, found), model_of(connection, first.version)
        readers = inputs_of(connection, {first.version, first.live_version or first.version})
    if model:
        listed[0] |= rows.explained(first, model)
    if keys := [key for inputs in readers.values() for key in inputs.roles.keys]:
        listed[0]["keys"] = _keys(list(dict.fromkeys(keys)), listed[0].get("inputs", {}))
    return listed


def _keys(keys: Sequence[Sequence[str]], inputs: dict[str, Any]) -> list[str]:
    """A payment's keys as `?key=` takes them. One with a blank part has no history."""
    texts = {name: "" if value is None else str(value).strip() for name, value in inputs.items()}
    return [
        f"{'+'.join(key)}:{'+'.join(texts[name] for name in key)}"
        for key in keys
        if all(texts.get(name) for name in key)
    ]


def _places(
    connection: sa.Connection,
    window: Window,
    limit: int,
    kinds: Collection[str],
    outcomes: Collection[int],
    after: Place | None,
) -> list[Place]:
    time, key = payments.c.time, in_python_order(connection, payments.c.id)
    if after:
        window = replace(window, until=min(window.until, after[0] + 1))
    query = sa.select(time, payments.c.id).where(window.holds(payments))
    if after:
        query = query.where((time < after[0]) | (key < after[1]))
    query = query.order_by(time.desc(), key.desc()).limit(limit)
    places: list[Any] = []
    for decision, outcome in product(set(kinds), set(outcomes)):  # Each is one range of an index.
        state = (payments.c.decision == decision) & (payments.c.outcome == outcome)
        places += map(tuple, connection.execute(query.where(state)))
    return sorted(set(places), reverse=True)[:limit]


def _at(connection: sa.Connection, places: Sequence[Place]) -> list[Any]:
    ids = [key for _, key in places]
    query = _WITH_OUTCOME.where(is_latest, among(connection, payments.c.id, ids))
    found = {(row.time, row.id): row for row in connection.execute(query)}
    return [found[place] for place in places if place in found]  # Others were just decided again.


def shown_at(connection: sa.Connection, places: Sequence[Place]) -> list[dict[str, Any]]:
    return _shown(connection, _at(connection, places))


def _shown(connection: sa.Connection, found: Sequence[Any]) -> list[dict[str, Any]]:
    read = [_as_read(row) for row in found]
    inputs = inputs_of(connection, {version for _, version in read})
    return [
        rows.shown(row, inputs[version])
        | {"reported": row.reported and iso(row.reported)}
        | Outcome.of(row).verdict._asdict()
        for row, version in read
    ]


def _as_read(row: Any) -> tuple[Any, str]:
    """A row with every input that was logged, and the version that names them.

    Where a trial with other inputs decided, those are the live model's.
    """
    if row.live_features is None:
        return row, row.version
    return _with_live(row), row.live_version


def _with_live(row: Any, *others: str) -> SimpleNamespace:
    """A row that a trial decided, with the live model's inputs and its value of each other name."""
    names = others if row.live_features is None else (*others, *INPUT_COLUMNS)
    return SimpleNamespace(**row._asdict() | {name: getattr(row, f"live_{name}") for name in names})
