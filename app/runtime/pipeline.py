"""The one path that every payment takes, whichever route it came by.

A route's codec decodes, the pipeline scores, decides and records, and the codec encodes. A model
with a history takes one step more, in which the log's thread looks it up and records the decisions.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from app.codecs.payments import SLICE, Payments
from app.codecs.query import Query
from app.runtime.live import Live
from app.runtime.metrics import FIRST_DECISION, WITHOUT_HISTORY, Metrics
from fraudscore.answers import Answers, decide
from fraudscore.errors import RowError
from fraudscore.model import Model

if TYPE_CHECKING:
    from app.runtime.history import Lookup
    from app.runtime.log_writer import LogWriter


@dataclass(frozen=True)
class Pipeline:
    """Scores, decides and records payments, on the event loop."""

    metrics: Metrics
    log: LogWriter | None

    async def run(self, live: Live, slices: Iterable[Payments], query: Query) -> list[Answers]:
        """The answers to each slice. A fault in any of them raises before anything is recorded.

        A large request comes as many slices, each decoded only when it is asked for, so that
        other requests get a turn in between.
        """
        model, log = live.model, None if query.dry_run else self.log
        threshold = live.threshold if query.threshold is None else query.threshold
        lookup, logged = None, False
        if model.inputs.roles.keys:
            slices = [payments async for payments in self._in_turns(slices, log)]
            lookup, logged = await self._look_up(
                model, slices, (threshold, live.review_threshold), query
            )

        parts: list[Answers] = []
        start = 0
        for values, ids, amounts, sent in slices:
            if log and not (parts or lookup):
                log.admit(large=len(values) >= SLICE)
            if len(values) >= SLICE:
                await asyncio.sleep(0)
            rows = slice(start, start := start + len(values))
            seen = lookup.seen[rows] if lookup else None
            try:
                answers = decide(
                    model,
                    values,
                    threshold,
                    live.review_threshold,
                    explain=query.explain,
                    seen=seen,
                )
            except RowError as error:
                raise error.after(rows.start) from None
            answers.id, answers.amounts, answers.sent = ids, amounts, sent
            if lookup:
                answers.history = lookup.has_history[rows].tolist()
                if log:
                    answers.id, answers.logged = lookup.ids[rows], logged
            parts.append(answers)

        if log and parts and not lookup:
            await log.record(parts)
        if not query.dry_run:
            for part in parts:
                for place, n in enumerate(np.bincount(part.verdicts).tolist(), FIRST_DECISION):
                    self.metrics.counts[place] += n
        return parts

    async def _in_turns(
        self, slices: Iterable[Payments], log: LogWriter | None
    ) -> AsyncIterator[Payments]:
        for payments in slices:
            if log:
                log.admit(large=len(payments[0]) >= SLICE)
            if len(payments[0]) >= SLICE:
                await asyncio.sleep(0)
            yield payments

    async def _look_up(
        self, model: Model, slices: list[Payments], thresholds: tuple[float, float], query: Query
    ) -> tuple[Lookup | None, bool]:
        """The decisions that the log's thread records are those that `run` then makes again."""
        from app.runtime import history

        if not (self.log and slices and len(slices[0][0])):
            return None, False
        lookup = history.Lookup(model, slices, thresholds)
        logged = await self.log.look_up(lookup, dry_run=query.dry_run)
        if not query.dry_run:
            self.metrics.counts[WITHOUT_HISTORY] += len(lookup.ids) - int(lookup.has_history.sum())
        return lookup, logged
