"""Reading request bodies, within a limit of size and one of time."""

import asyncio
import time
from typing import Any

from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope

MAX_BYTES = 16 * 2**20


class Bodies:
    """Reads request bodies, and cuts off a client that stalls.

    One task looks for such clients, because a timer for each request costs more than its score.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._started: dict[Any, int] = {}  # By reading task.
        self._loop: asyncio.AbstractEventLoop | None = None  # To look it up is a system call.

    async def read(self, scope: Scope, receive: Receive, started: int) -> bytes:
        """`started` is when the request began, by `perf_counter_ns`."""
        for name, value in scope["headers"]:
            if name == b"content-length" and len(value) > 7 and int(value) > MAX_BYTES:
                raise _too_large()
        task = asyncio.current_task(self._loop)
        self._started[task] = started
        parts: list[bytes] = []
        size = 0
        try:
            while (message := await receive())["type"] == "http.request":
                part: bytes = message.get("body", b"")
                if (size := size + len(part)) > MAX_BYTES:
                    raise _too_large()
                if not message.get("more_body"):
                    return b"".join([*parts, part]) if parts else part
                parts.append(part)
            raise HTTPException(400, "the client left before the body was complete")
        except asyncio.CancelledError:
            if task is None or task in self._started or task.uncancel():
                raise  # Not the sweep's doing.
            late = f"the body did not arrive within {self._timeout:g} seconds"
            raise HTTPException(408, late, {"Connection": "close"}) from None
        finally:
            self._started.pop(task, None)

    async def sweep(self) -> None:
        self._loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(min(self._timeout / 4, 1))
            deadline = time.perf_counter_ns() - self._timeout * 1e9
            for task in [task for task, started in self._started.items() if started < deadline]:
                del self._started[task]
                task.cancel()


def _too_large() -> HTTPException:
    return HTTPException(413, f"the body is over the limit of {MAX_BYTES // 2**20} MiB")
