"""Gathering single requests into groups, because NumPy scores thirty rows about as fast as one."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter

GATHER_SECONDS = 0.001  # A group that is still growing is closed after this long.
MAX_GROUP = 128

logger = logging.getLogger("fraudscore")


class Batcher[T]:
    """Hands requests that have the same key to `handle` together, and each result to its caller.

    It uses no timer: a group closes as soon as a turn of the event loop brings no more requests.
    If `handle` raises, each request in the group gets `failure`.
    """

    def __init__(
        self, handle: Callable[[bytes, list[bytes]], Awaitable[Sequence[T]]], failure: T
    ) -> None:
        self._handle, self._failure = handle, failure
        self._open: dict[bytes, tuple[list[bytes], list[Callable[[T], None]]]] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}  # The loop holds tasks only weakly.

    def submit(self, key: bytes, body: bytes, done: Callable[[T], None]) -> None:
        if (group := self._open.get(key)) is None or len(group[0]) == MAX_GROUP:
            group = self._open[key] = [], []
            self._tasks[id(group[0])] = asyncio.create_task(self._run(key, *group))
        group[0].append(body)
        group[1].append(done)

    def result(self, key: bytes, body: bytes) -> Awaitable[T]:
        """The same, for a caller that awaits."""
        future: asyncio.Future[T] = asyncio.Future()
        self.submit(key, body, lambda value: None if future.done() else future.set_result(value))
        return future

    async def _run(
        self, key: bytes, bodies: list[bytes], callers: list[Callable[[T], None]]
    ) -> None:
        size, deadline = 1, perf_counter() + GATHER_SECONDS
        while size < len(bodies) < MAX_GROUP and perf_counter() < deadline:
            size = len(bodies)
            await asyncio.sleep(0)
        if key in self._open and self._open[key][0] is bodies:
            del self._open[key]
        try:
            results = await self._handle(key, bodies)
        except Exception:  # Whatever it is, no request may be left waiting.
            logger.exception("Scoring failed")
            results = [self._failure] * len(bodies)
        del self._tasks[id(bodies)]
        for done, result in zip(callers, results, strict=True):
            done(result)
