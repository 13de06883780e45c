"""The step of the pipeline that decides and records payments whose model reads a history."""

from collections.abc import Sequence
from contextlib import suppress

from app.codecs.payments import Payments
from app.runtime.judge import Judge
from app.runtime.judging.history import Lookup
from app.runtime.log_writer import SECONDS_A_ROW, LogWriter
from app.runtime.metrics import WITHOUT_HISTORY, Metrics
from fraudscore.answers import Answers
from fraudscore.errors import DatabaseError


async def decide_with_history(
    log: LogWriter, metrics: Metrics, judge: Judge, slices: Sequence[Payments], *, dry_run: bool
) -> list[Answers]:
    """Answer on as much of the history as the log gives in time, and record the answers."""
    if not (slices and len(slices[0][0])):
        return [judge.decide(empty) for empty in slices]
    lookup = Lookup(judge, slices)
    sent_ids, lookup.ids = lookup.ids, log.with_ids(lookup.ids)
    try:
        logged = await (_look(log, lookup) if dry_run else _count(log, lookup))
    finally:
        lookup.close()
    if dry_run:
        lookup.ids = sent_ids
    parts = await lookup.parts()
    for part in () if dry_run else parts:
        part.logged = logged
        metrics.counts[WITHOUT_HISTORY] += (part.history or []).count(False)
    return parts


async def _look(log: LogWriter, lookup: Lookup) -> bool:
    with suppress(DatabaseError):
        seconds = log.wait + SECONDS_A_ROW * len(lookup.ids)
        await log.query(log.counter.look, lookup, seconds=seconds)
    return False


async def _count(log: LogWriter, lookup: Lookup) -> bool:
    places = zip(lookup.order.tolist(), log.times(len(lookup.ids)), strict=True)
    stubs = [{"id": str(lookup.ids[i]), "time": time, "place": i} for i, time in places]
    return await log.commit(lookup.judge.models, stubs, lookup)
