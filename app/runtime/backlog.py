"""The decisions that wait for the log's writer, and the order in which it takes them."""

import asyncio
import heapq
import itertools
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fraudscore.log.rows import Row
from fraudscore.model import Model

GROUP = 2000  # A transaction takes this many rows of small jobs, and one job that is larger.
MAX_HELD = 50_000  # Rows kept for another try. More are not logged.
RETRY_SECONDS = 1.0


@dataclass(slots=True, eq=False)
class Job:
    """The decisions of one request, or of one group of single requests."""

    models: Sequence[Model]
    rows: Sequence[Row]
    committed: asyncio.Future[bool]
    left: int  # Rows that are not committed yet.
    lookup: Any = None  # With a history, the rows are stubs and this has their payments.
    tried: float | None = None  # When its first transaction ended.


class Piece(NamedTuple):
    """A job's rows: all of them, unless a locked row has made the backlog split them."""

    job: Job
    rows: Sequence[Row]


class Backlog:
    """A queue from the event loop to the writer's thread.

    Small jobs pass large ones, so that live payments do not wait behind every queued batch. A group
    that meets a locked row is held, and tried in ever smaller pieces in turn with new work, until
    only the decision on that row is left waiting.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._small: deque[Job] = deque()
        self._large: deque[Job] = deque()
        self._closed = False
        # Only the writer's thread uses the rest.
        self._held: list[tuple[float, int, Piece]] = []  # A heap, by the time of the next try.
        self._held_rows = 0
        self._order = itertools.count()
        self._retried_last = False

    def put(self, job: Job) -> None:
        with self._changed:
            (self._large if len(job.rows) > GROUP else self._small).append(job)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def take(self) -> list[Piece] | None:
        """Wait for the next group to commit. None once it is closed and nothing is due."""
        with self._changed:
            while True:
                due_in = self._held[0][0] - time.monotonic() if self._held else None
                has_new = self._small or self._large
                if due_in is not None and due_in <= 0 and not (has_new and self._retried_last):
                    self._retried_last = True
                    piece = heapq.heappop(self._held)[2]
                    self._held_rows -= len(piece.rows)
                    return [piece]
                if has_new:
                    self._retried_last = False
                    return self._new_group()
                if self._closed:
                    return None
                self._changed.wait(due_in)

    def hold(self, group: Sequence[Piece]) -> bool:
        """Keep a group that met a locked row for another try. False if there is no room."""
        size = sum(len(piece.rows) for piece in group)
        if self._held_rows + size > MAX_HELD:
            return False
        self._held_rows += size
        if len(group) == 1 and size > 1:
            job, rows = group[0]
            group = [Piece(job, rows[: size // 2]), Piece(job, rows[size // 2 :])]
        # Only a lone row that has failed twice is put off: most locks are soon released.
        due = time.monotonic() + RETRY_SECONDS if size == 1 and self._retried_last else 0
        for piece in group:
            heapq.heappush(self._held, (due, next(self._order), piece))
        return True

    def _new_group(self) -> list[Piece]:
        jobs, room = [self._large.popleft()] if self._large else [], GROUP
        while self._small and (room := room - len(self._small[0].rows)) >= 0:
            jobs.append(self._small.popleft())
        return [Piece(job, job.rows) for job in jobs]
