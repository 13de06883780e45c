"""The one path that every payment takes, whichever route it came by.

A route's codec decodes, the pipeline scores, decides and records, and the codec encodes.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from app.codecs.payments import SLICE, Payments
from app.codecs.query import Query
from app.runtime.live import Live
from app.runtime.metrics import FIRST_DECISION, Metrics
from fraudscore.answers import Answers, decide
from fraudscore.errors import RowError

if TYPE_CHECKING:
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
        threshold = live.threshold if query.threshold is None else query.threshold
        parts: list[Answers] = []
        for values, ids, amounts in slices:
            if self.log and not (parts or query.dry_run):
                self.log.admit(large=len(values) >= SLICE)
            if len(values) >= SLICE:
                await asyncio.sleep(0)
            try:
                answers = decide(
                    live.model, values, threshold, live.review_threshold, explain=query.explain
                )
            except RowError as error:
                raise error.after(sum(len(part.values) for part in parts)) from None
            answers.id, answers.amounts = ids, amounts
            parts.append(answers)
        if not query.dry_run:
            if self.log and parts:
                await self.log.record(parts)
            for part in parts:
                for place, n in enumerate(np.bincount(part.verdicts).tolist(), FIRST_DECISION):
                    self.metrics.counts[place] += n
        return parts
