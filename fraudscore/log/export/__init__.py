"""Exporting logged payments as a labelled table, for `train` and `evaluate`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from fraudscore.answers import DECISIONS
from fraudscore.errors import FraudscoreError, RefusedError
from fraudscore.inputs.names import ESTIMATED, LEFT_OUT
from fraudscore.log.database import Database
from fraudscore.log.export.layout import Layout
from fraudscore.log.reading import Window
from fraudscore.log.schema import (
    FRAUD,
    INPUT_COLUMNS,
    LEGITIMATE,
    UNKNOWN,
    as_live_read,
    decisions,
    is_latest,
    payments,
    read_by,
)
from fraudscore.log.truth import days_ago, truth
from fraudscore.log.versions import inputs_of, model_of
from fraudscore.model import Model
from fraudscore.tables import writer

Blocked = Literal["estimate", "drop", "paid"]

_UNRESOLVED = (payments.c.decision == "block") & (payments.c.outcome == UNKNOWN)


@dataclass(frozen=True)
class Export:
    """What to export, and what to do with the blocked payments whose truth is not known."""

    window: Window
    settled_days: float
    blocked: Blocked | None
    label: str | None
    from_store: Callable[[str], Model]  # For a version whose artifact the log does not hold.
    stops_at_unsettled: bool

    def write(self, database: Database, out: Path | None) -> Counter[str]:
        """Write the payments oldest first, and count those that are in and those left out.

        By default it stops before the first payment that is still waiting to settle. After that
        payment, the rows with a known outcome are mostly frauds, and would mislead training.
        """
        if not self.stops_at_unsettled or (end := self._first_unsettled(database)) is None:
            return self._write(database, out)
        window = replace(self.window, until=end)
        has_outcome = sa.func.count().filter(payments.c.outcome != UNKNOWN)
        later = sa.select(sa.func.count(), has_outcome)
        later = later.where(replace(self.window, since=end).holds(payments))
        with database.transaction() as connection:
            count, known = connection.execute(later).one()
            if not connection.scalar(sa.select(sa.exists().where(window.holds(payments)))):
                raise RefusedError(
                    f"no payment has settled yet: the oldest is under {self.settled_days:g} days "
                    "old and has no outcome. If chargebacks come sooner, give --settled DAYS. To "
                    f"export only the payments that have an outcome ({known:,}), give --until"
                )
        tally = replace(self, window=window)._write(database, out)
        tally["later"], tally["later with outcome"] = count, known
        return tally

    def _first_unsettled(self, database: Database) -> int | None:
        c, since = payments.c, max(self.window.since, days_ago(self.settled_days))
        paid = [d for d in DECISIONS if d != "block" or self.blocked == "paid"]
        query = sa.select(sa.func.min(c.time)).where(c.decision.in_(paid), c.outcome == UNKNOWN)
        with database.transaction() as connection:
            first: int | None = connection.scalar(
                query.where(replace(self.window, since=since).holds(payments))
            )
        return first

    def _write(self, database: Database, out: Path | None) -> Counter[str]:
        tally, in_window = Counter[str](), self.window.holds(payments)
        with database.transaction() as connection:
            by_version = sa.select(payments.c.version, sa.func.count()).group_by(payments.c.version)
            unresolved = dict(connection.execute(by_version.where(_UNRESOLVED, in_window)).all())
            if unresolved and self.blocked is None:
                raise _refusal(sum(unresolved.values()))
            mark = (
                {"estimate": ESTIMATED, "drop": LEFT_OUT}.get(str(self.blocked))
                if unresolved
                else None
            )
            models = {v: self._model(connection, v) for v in unresolved if mark == ESTIMATED}

            by_age = sa.select(read_by(payments)).where(in_window).group_by("read_by")
            used = connection.scalars(by_age.order_by(sa.func.max(payments.c.time))).all()
            inputs = inputs_of(connection, used)
            layout = Layout({version: inputs[version] for version in used}, self.label, mark)
            tally["layouts"] = len({frozenset(each.names) for each in inputs.values()})

            c = decisions.c
            query = sa.select(c.id, c.time, c.version, c.decision, c.log2_ratio, c.amount)
            query = query.add_columns(read_by(decisions), *map(as_live_read, INPUT_COLUMNS))
            query = query.add_columns(payments.c.outcome, payments.c.reported)
            query = query.join_from(decisions, payments, is_latest)
            query = query.where(self.window.holds(decisions)).order_by(decisions.c.time)
            result = connection.execution_options(yield_per=10_000).execute(query)
            frames = (
                layout.frame(kept) for kept in self._labelled(result.partitions(), models, tally)
            )
            writer.write(frames, layout.schema, out, private=True)
        return tally

    def _labelled(
        self, parts: Iterator[Sequence[Any]], models: dict[str, Model], tally: Counter[str]
    ) -> Iterator[list[list[Any]]]:
        """Batches of [row, label, mark] for the rows that are kept.

        The mark is the probability of an estimated label or, where blocked payments are dropped,
        the number of them that were left out after this row.
        """
        settled, is_paid = days_ago(self.settled_days), self.blocked == "paid"
        kept: list[list[Any]] = []
        early = 0  # Blocks that were left out before the first row.
        for rows in parts:
            for row in rows:
                label = truth(
                    row.decision, row.outcome, settled=row.time < settled, blocked_paid=is_paid
                )
                mark, is_unresolved = (
                    None,
                    label == UNKNOWN and row.decision == "block" and not is_paid,
                )
                if is_unresolved and row.version in models:
                    mark, label = _estimate(models[row.version], row)
                    tally["estimated"] += 1
                if label != UNKNOWN:
                    kept.append([row, label, mark or early or None])
                    early = 0
                    tally["frauds" if label == FRAUD else "legitimate"] += 1
                    continue
                tally["blocked" if is_unresolved else "unsettled"] += 1
                if is_unresolved and kept:
                    kept[-1][2] = (kept[-1][2] or 0) + 1
                early += is_unresolved and not kept
            if kept[1:]:  # The last row waits, since more blocks may follow it.
                yield kept[:-1]
                del kept[:-1]
        if kept:
            yield kept

    def _model(self, connection: sa.Connection, version: str) -> Model:
        try:
            return model_of(connection, version) or self.from_store(version)
        except FraudscoreError as error:
            raise FraudscoreError(
                f"an estimate needs the model {version}, which this log does not hold; name its "
                f"store with --models ({error})"
            ) from None


@np.errstate(over="ignore")
def _estimate(model: Model, row: Any) -> tuple[float, int]:
    """The probability, and a label drawn at it. The id makes the draw, so every export agrees."""
    probability = float(model.metadata.calibration.probability(np.array(row.log2_ratio)))
    draw = int.from_bytes(blake2b(row.id.encode(), digest_size=6).digest()) / 2**48
    return max(probability, 1e-12), FRAUD if draw < probability else LEGITIMATE


def _refusal(count: int) -> RefusedError:
    return RefusedError(
        f"{count:,} blocked payments have no outcome. A blocked payment brings no chargeback, so "
        "its truth is unknown. These rows hold the live model's catches and its false alarms, and "
        "without them the next model would learn only from its misses. Give them outcomes, or "
        "choose --blocked estimate (label them by their probability), --blocked paid (they went "
        "through anyway, so no chargeback means legitimate) or --blocked drop (leave them out)"
    )
