"""Gathering single requests into groups, because NumPy scores thirty rows about as fast as one."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from time import perf_counter
from typing import Generic, TypeVar

T = TypeVar("T")

GATHER_SECONDS = 0.001  # A group that is still growing is closed after this long.
UNGROUPED = 7  # Requests that go straight through after a group of one.


class Batcher(Generic[T]):
    """Hands requests that have the same key to `handle` together, and returns each one's result.

    It uses no timer: a group closes as soon as a turn of the event loop brings no more requests.
    A turn costs about as much as a score, so after a group of one the next few requests do not
    wait at all, unless `always_wait` says that a group has something dearer to share.
    """

    def __init__(
        self, handle: Callable[[bytes, list[bytes]], Awaitable[Sequence[T]]], *, always_wait: bool
    ) -> None:
        self._handle, self._always_wait = handle, always_wait
        self._open: dict[bytes, _Group[T]] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # The loop holds tasks only weakly.
        self._ungrouped = 0

    def submit(self, key: bytes, body: bytes) -> Awaitable[T]:
        if (group := self._open.get(key)) is None:
            if self._ungrouped:
                self._ungrouped -= 1
                return self._by_itself(key, body)
            group = self._open[key] = _Group()
            task = group.loop.create_task(self._gather(key, group))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        future = group.loop.create_future()
        group.bodies.append(body)
        group.futures.append(future)
        return future

    async def _by_itself(self, key: bytes, body: bytes) -> T:
        return (await self._handle(key, [body]))[0]

    async def _gather(self, key: bytes, group: "_Group[T]") -> None:
        size = 1
        while len(group.bodies) > size and perf_counter() < group.deadline:
            size = len(group.bodies)
            await asyncio.sleep(0)
        del self._open[key]
        self._ungrouped = UNGROUPED if len(group.bodies) == 1 and not self._always_wait else 0
        try:
            results = await self._handle(key, group.bodies)
        except Exception as error:  # Whatever it is, no request may be left waiting.
            for future in group.futures:
                if not future.cancelled():
                    future.set_exception(error)
        else:
            for future, result in zip(group.futures, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)


class _Group(Generic[T]):
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.deadline = perf_counter() + GATHER_SECONDS
        self.bodies: list[bytes] = []
        self.futures: list[asyncio.Future[T]] = []
