"""The one path that every payment takes, whichever route it came by.

A route's codec decodes, the pipeline has a judge score and decide, the log records, and the codec
encodes. `Pipeline.run` has one branch for a history and one for a trial.
"""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from app.codecs.payments import SLICE, Payments
from app.codecs.query import Query
from app.runtime.judge import Judge
from app.runtime.live import Live
from app.runtime.metrics import Metrics
from fraudscore.answers import Answers
from fraudscore.errors import RowError

if TYPE_CHECKING:
    from app.runtime.log_writer import LogWriter


@dataclass(frozen=True)
class Pipeline:
    """Scores, decides and records payments, on the event loop."""

    metrics: Metrics
    log: LogWriter | None

    async def run(self, live: Live, slices: Iterable[Payments], query: Query) -> list[Answers]:
        """The answers to each slice. A fault in any of them raises before anything is recorded."""
        log = None if query.dry_run else self.log
        judge = _trial_judge(live, query) if live.trial else Judge(live, query)
        if self.log and judge.counted.roles.keys:
            from app.runtime.judging.with_history import decide_with_history

            checked = await _in_turns(judge.checked, slices, log)
            parts = await decide_with_history(
                self.log, self.metrics, judge, checked, dry_run=query.dry_run
            )
        else:
            parts = await _in_turns(judge.decide, slices, log)
            if log and parts:
                await log.record(judge, parts)
        if not query.dry_run:
            for answers in parts:
                judge.count(self.metrics, answers)
        return parts


async def _in_turns[T](
    work: Callable[[Payments], T], slices: Iterable[Payments], log: LogWriter | None
) -> list[T]:
    """Work on each slice, if the log has room for the request.

    A large request comes as many slices, each decoded only when it is asked for, so that other
    requests get a turn in between.
    """
    done: list[T] = []
    rows = 0
    for payments in slices:
        size = len(payments[0])
        if log and not done:
            log.admit(large=size >= SLICE)
        if size >= SLICE:
            await asyncio.sleep(0)
        try:
            done.append(work(payments))
        except RowError as error:
            raise error.after(rows) from None
        rows += size
    return done


def _trial_judge(live: Live, query: Query) -> Judge:
    from app.runtime.judging.trial import TrialJudge

    return TrialJudge(live, query)
