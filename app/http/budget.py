"""A worker's budget of memory for the requests in flight, and each request's claim on it."""

import asyncio
import math
from dataclasses import dataclass

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.errors import BusyError

LEAST = 2**14  # Any request counts as this many bytes, which bounds their number and so the wait.
SMALL = 2**16
PIECE = 2**15  # A connection keeps a buffer as large as the largest piece that it has sent.
BUSY = "this worker has no room for more requests; try again, or add workers"


class Share:
    """A part of the budget, in bytes."""

    def __init__(self, size: int) -> None:
        self.size = self.free = size


class Budget:
    """Three shares, so that no kind of load takes the room of single requests."""

    def __init__(self, size: int) -> None:
        self.large = Share(size // 2)  # Batches and uploads, and their answers.
        self.buffers = Share(size * 3 // 8)  # Bytes that connections have yet to parse or send.
        self.small = Share(size // 8)
        # Large requests queue to be scored. If all ran at once, all else would wait for them all.
        self.turns = asyncio.Semaphore(2)
        self.unpacking = asyncio.Lock()


class Claim:
    """What one request holds of the budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget, self._share = budget, budget.small
        self._wanted = self._held = 0
        self._has_turn = False

    def admit(self, size: int) -> None:
        """Hold room for a body. Large ones leave a third of their share for work and answers."""
        self.resize(size, spare=self.budget.large.size // 3 if size > SMALL else 0)

    def admit_least(self) -> bool:
        """A quicker `admit`, for an empty claim and at most LEAST bytes. False means no room."""
        share = self._share = self.budget.small
        if fits := share.free >= LEAST:
            share.free -= LEAST
            self._held = LEAST
        return fits

    def add(self, size: int) -> None:
        self.resize(self._wanted + size, spare=0)

    def resize(self, size: int, spare: float) -> None:
        """Hold `size` bytes in place of what was held, if `spare` are left, or raise BusyError."""
        self.release()
        share = self.budget.small if size <= SMALL else self.budget.large
        # However large a request is, it fits in a worker that has little else to do.
        held = min(max(size, LEAST), share.size * 5 // 8)
        if share.free - held < spare:
            raise BusyError(BUSY)
        share.free -= held
        self._share, self._wanted, self._held = share, size, held

    def release(self) -> None:
        self._share.free += self._held
        self._wanted = self._held = 0

    async def take_turn(self) -> None:
        if self._share is self.budget.large:
            self._has_turn = await self.budget.turns.acquire()

    def end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self.budget.turns.release()


@dataclass
class Claims:
    """Middleware that gives each request a `Claim`, as `scope["claim"]`, until its answer is sent.

    A large answer is sent in pieces, so it stays on the claim for as long as it stays in memory.
    """

    app: ASGIApp
    budget: Budget
    timeout: float

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        claim = scope["claim"] = Claim(self.budget)

        async def send_in_pieces(message: Message) -> None:
            if len(body := message.get("body", b"")) <= PIECE:
                return await send(message)
            claim.resize(len(body), spare=-math.inf)  # Never refused: it is already in memory.
            try:
                async with asyncio.timeout(self.timeout):
                    for start in range(0, len(body), PIECE):
                        more = start + PIECE < len(body) or message.get("more_body", False)
                        piece = body[start : start + PIECE]
                        await send({"type": message["type"], "body": piece, "more_body": more})
            except TimeoutError:
                return None  # The server closes a connection whose answer is left unfinished.

        try:
            await self.app(scope, receive, send_in_pieces)
        finally:
            claim.release()
