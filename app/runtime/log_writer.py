"""Writing decisions to the log without ever holding scoring up for long."""

import asyncio
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from msgspec import UNSET

from app.runtime.metrics import LOGGED, UNLOGGED, Metrics
from fraudscore.answers import Answers
from fraudscore.errors import DatabaseError
from fraudscore.log.database import Database
from fraudscore.log.writing import DecisionWriter, Row, rows_of
from fraudscore.model import Model

MAX_PENDING = 30_000  # Rows held for the writer. More are not logged.
MAX_PENDING_STALLED = 5_000
SECONDS_A_ROW = 1e-4  # The wait grows with the rows ahead, so that a large batch can commit.
MAX_QUERIES = 12  # Fewer than the pool's 15 connections, so that the writer always has one.
QUERY_SECONDS = 15

T = TypeVar("T")

logger = logging.getLogger("fraudscore")


class _Job(NamedTuple):
    model: Model
    rows: Sequence[Row]
    committed: asyncio.Future[bool]


class LogWriter:
    """Commits decisions to the log, and lets a request wait a bounded time for that.

    One thread commits together whatever is waiting. All else happens on the event loop.
    """

    def __init__(self, url: str, wait: float, metrics: Metrics) -> None:
        self._database = Database(url)
        self._wait, self._metrics = wait, metrics
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._pending = 0
        self._stalled = False  # A wait ran out, and the writer has not been heard from since.
        self._clock = 0
        self._queries = threading.Semaphore(MAX_QUERIES)
        self._failure: str | None = None

    def start(self) -> None:
        # A daemon, because a database that hangs must not keep the process from ending.
        self._thread = threading.Thread(
            target=self._write, args=[asyncio.get_running_loop()], name="log", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._jobs.put(None)
        self._thread.join(timeout=2)

    def _times(self, count: int) -> range:
        """Distinct, rising times, so that of two decisions on one id, one is the later."""
        start = max(time.time_ns(), self._clock)
        self._clock = start + count
        return range(start, self._clock)

    @staticmethod
    def new_id() -> str:
        """Ids that rise with time keep the writes at one end of each index."""
        return f"{time.time_ns():016x}-{os.urandom(8).hex()}"

    async def record(self, parts: Sequence[Answers]) -> None:
        """Commit the answers together, give each an id if it has none, and set `logged`."""
        rows: list[Row] = []
        for part in parts:
            if rows:
                await asyncio.sleep(0)
            part.id = [self.new_id() if key is UNSET or key == "" else key for key in part.id or ()]
            rows += rows_of(part, part.id, self._times(len(part.id)))
        logged = await self._commit(parts[0].model, rows)
        for part in parts:
            part.logged = logged

    async def _commit(self, model: Model, rows: Sequence[Row]) -> bool:
        """True once the rows are committed. After False they may still be, or not."""
        logged = False
        if self._pending + len(rows) <= (MAX_PENDING_STALLED if self._stalled else MAX_PENDING):
            job = _Job(model, rows, asyncio.get_running_loop().create_future())
            self._pending += len(rows)
            self._jobs.put(job)
            if not self._stalled:
                try:
                    async with asyncio.timeout(self._wait + SECONDS_A_ROW * self._pending):
                        logged = await job.committed
                except TimeoutError:
                    self._stalled = self._pending > 0
                    self._note("the decision log is not answering")
        self._metrics.counts[LOGGED if logged else UNLOGGED] += len(rows)
        return logged

    async def query(self, function: Callable[..., T], *arguments: Any) -> T:
        """Run other work on the log. FastAPI's pool would not do: exit waits for its threads."""
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()

        def run() -> None:
            try:
                result.set_result(function(self._database, *arguments))
            except Exception as error:
                result.set_exception(error)
            finally:
                self._queries.release()

        if not self._queries.acquire(blocking=False):
            raise DatabaseError("the decision log is busy with other queries; try again")
        threading.Thread(target=run, name="query", daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(result), QUERY_SECONDS)
        except TimeoutError:
            raise DatabaseError(
                f"the decision log did not answer in {QUERY_SECONDS} seconds"
            ) from None

    def _write(self, loop: asyncio.AbstractEventLoop) -> None:
        writer = DecisionWriter(self._database)
        taken: list[_Job | None] = []  # The first round writes nothing, and so creates the tables.
        while True:
            jobs, failure = [job for job in taken if job], None
            try:
                writer.write({job.model for job in jobs}, [row for job in jobs for row in job.rows])
            except Exception as error:  # Whatever it is, the writer must outlive it.
                failure = str(error) if isinstance(error, DatabaseError) else type(error).__name__
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._finish, jobs, failure)
            if None in taken:
                self._database.close()
                return
            taken = [self._jobs.get()]
            taken += [self._jobs.get() for _ in range(self._jobs.qsize())]

    def _finish(self, jobs: list[_Job], failure: str | None) -> None:
        self._stalled = False
        self._note(failure)
        for job in jobs:
            self._pending -= len(job.rows)
            if not job.committed.done():
                job.committed.set_result(failure is None)

    def _note(self, failure: str | None) -> None:
        if failure and not self._failure:
            logger.error("Decisions are not being logged: %s", failure)
        elif self._failure and not failure:
            logger.info("Decisions are being logged again")
        self._failure = failure
