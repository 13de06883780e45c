"""Writing decisions to the log without ever holding scoring up for long."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from app.errors import BusyError
from app.runtime.backlog import Backlog, Job, Piece
from app.runtime.judge import Judge
from app.runtime.metrics import LOGGED, UNLOGGED, Metrics
from fraudscore.answers import Answers, Id
from fraudscore.errors import DatabaseError
from fraudscore.log.database import Database, LockedError
from fraudscore.log.rows import Row
from fraudscore.log.writing import DecisionWriter
from fraudscore.model import Model

if TYPE_CHECKING:
    from app.runtime.judging.history import Counter, Lookup

MAX_PENDING = 100_000  # With this many rows queued, large requests are refused before scoring.
MAX_PENDING_DOWN = 5_000  # While the database is down, rows beyond these are not logged.
DOWN_SECONDS = 5  # A database that commits none of the queued rows for this long is down.
SECONDS_A_ROW = 1e-4  # The wait grows with the queue, so that a large batch can commit.
MAX_QUERIES = 12  # Fewer than the pool's 15 connections, so that the writer always has one.
QUERY_SECONDS = 15

logger = logging.getLogger("fraudscore")


class LogWriter:
    """Commits decisions to the log, and lets a request wait while the database keeps committing.

    One thread commits the groups that the backlog gives it. All else happens on the event loop.
    """

    def __init__(self, url: str, wait: float, metrics: Metrics) -> None:
        self.database = Database(url)
        self.wait, self._metrics = wait, metrics
        self._backlog = Backlog()
        self._pending = 0  # Rows that the thread has yet to try.
        self._progress = 0.0  # When it last committed, or was given work while it had none.
        self._stalled = False  # A wait ran out, and the thread has not been heard from since.
        self._clock = 0
        self._queries = threading.Semaphore(MAX_QUERIES)
        self._failure: str | None = None

    @cached_property
    def counter(self) -> Counter:
        from app.runtime.judging.history import Counter  # Only a history needs numba.

        return Counter(self.database)

    def start(self) -> None:
        # A daemon, because a database that hangs must not keep the process from ending.
        self._thread = threading.Thread(
            target=self._write, args=[asyncio.get_running_loop()], name="log", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._backlog.close()
        self._thread.join(timeout=DOWN_SECONDS)

    def admit(self, *, large: bool) -> None:
        """Refuse a request that is yet to be scored, if a working database is too far behind.

        Small requests get twice the room, so that bulk work is refused before live payments are.
        """
        if self._pending >= MAX_PENDING * (1 if large else 2) and not self._is_down():
            raise BusyError("the decision log is behind, so nothing was scored; send it again")

    def times(self, count: int) -> range:
        """Distinct, rising times, so that of two decisions on one id, one is the later."""
        start = max(time.time_ns(), self._clock)
        self._clock = start + count
        return range(start, self._clock)

    @staticmethod
    def new_id() -> str:
        """Ids that rise with time keep the writes at one end of each index."""
        return f"{time.time_ns():016x}-{os.urandom(8).hex()}"

    def with_ids(self, ids: Sequence[Id]) -> list[Id]:
        return [self.new_id() if key is UNSET or key == "" else key for key in ids]

    async def record(self, judge: Judge, parts: Sequence[Answers]) -> None:
        """Commit the answers together, give each an id if it has none, and set `logged`."""
        rows: list[Row] = []
        for part in parts:
            if rows:
                await asyncio.sleep(0)
            part.id = self.with_ids(part.id or [])
            rows += judge.rows(part, part.id, self.times(len(part.id)))
        logged = await self.commit(judge.models, rows)
        for part in parts:
            part.logged = logged

    async def commit(
        self, models: Sequence[Model], rows: Sequence[Row], lookup: Lookup | None = None
    ) -> bool:
        """True once the rows are committed. After False they may still be, or not."""
        logged = False
        if not self._pending:
            self._progress = time.monotonic()
        if self._pending < MAX_PENDING_DOWN or not self._is_down():
            job = Job(models, rows, asyncio.get_running_loop().create_future(), len(rows), lookup)
            self._pending += len(rows)
            self._backlog.put(job)
            logged = not self._stalled and await self._committed(job)
        self._metrics.counts[LOGGED if logged else UNLOGGED] += len(rows)
        return logged

    async def _committed(self, job: Job) -> bool:
        """Wait for the job's commit. While it is queued, each other commit resets the timeout."""
        since = time.monotonic()
        while not job.committed.done():
            if job.tried is None:
                since = max(since, self._progress)
            rows = self._pending if job.tried is None else len(job.rows)
            wait = self.wait + min(SECONDS_A_ROW * rows, DOWN_SECONDS)
            if (left := (job.tried or since) + wait - time.monotonic()) <= 0:
                if job.tried is None:
                    self._stalled = True
                    self._note("the decision log is not answering")
                return False
            await asyncio.wait([job.committed], timeout=left)
        return job.committed.result()

    def _is_down(self) -> bool:
        return time.monotonic() - self._progress > DOWN_SECONDS

    async def query[T](
        self, function: Callable[..., T], *arguments: Any, seconds: float = QUERY_SECONDS
    ) -> T:
        """Run other work on the log. FastAPI's pool would not do: exit waits for its threads."""
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()

        def run() -> None:
            try:
                result.set_result(function(self.database, *arguments))
            except Exception as error:
                result.set_exception(error)
            finally:
                self._queries.release()

        if not self._queries.acquire(blocking=False):
            raise DatabaseError("the decision log is busy with other queries; try again")
        threading.Thread(target=run, name="query", daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(result), seconds)
        except TimeoutError:
            raise DatabaseError(f"the decision log did not answer in {seconds:g} seconds") from None

    def _write(self, loop: asyncio.AbstractEventLoop) -> None:
        writer = DecisionWriter(self.database)
        group: list[Piece] | None = []  # The first round writes nothing, and so creates the tables.
        while group is not None:
            failure, held = None, False
            try:
                self._write_group(writer, group)
            except LockedError as error:
                held = self._backlog.hold(group)
                failure = None if held else str(error)
            except Exception as error:  # Whatever it is, the writer must outlive it.
                failure = str(error) if isinstance(error, DatabaseError) else type(error).__name__
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._finish, group, failure, held)
            group = self._backlog.take()
        self.database.close()

    def _write_group(self, writer: DecisionWriter, group: list[Piece]) -> None:
        scored = [row for job, rows in group if job.lookup is None for row in rows]
        pieces = [(job.lookup, stubs) for job, stubs in group if job.lookup]
        waiting = [stub["id"] for _, stubs in pieces for stub in stubs]
        decide = partial(self.counter.decide, pieces=pieces) if pieces else None
        writer.write({model for job, _ in group for model in job.models}, scored, waiting, decide)

    def _finish(self, group: list[Piece], failure: str | None, held: bool) -> None:
        """The group was committed, unless it failed or is held for another try."""
        self._stalled, now = False, time.monotonic()
        if not held:
            self._note(failure)
            self._progress = self._progress if failure else now
        for job, rows in group:
            if job.tried is None:
                job.tried = now
                self._pending -= len(job.rows)
            if not (held or job.committed.done()):
                job.left -= len(rows)
                if failure or not job.left:
                    job.committed.set_result(not failure)

    def _note(self, failure: str | None) -> None:
        if failure and not self._failure:
            logger.error("Decisions are not being logged: %s", failure)
        elif self._failure and not failure:
            logger.info("Decisions are being logged again")
        self._failure = failure
