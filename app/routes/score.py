"""POST /score and POST /score/batch."""

import asyncio
from collections.abc import Awaitable, Sequence
from time import perf_counter

import msgspec
import numpy as np
from starlette.exceptions import HTTPException
from starlette.types import Scope

from app.codecs.answers import Scored
from app.codecs.payments import Transaction, split
from app.http.endpoint import JSON, Query, Reply, error_reply, parse_query
from app.http.errors import InvalidError, refusal
from app.runtime.live import Live
from app.runtime.service import Service
from fraudscore.errors import RowError

SLICE = 250  # Rows of a batch handled before other requests get a turn.
GATHER_SECONDS = 0.001  # A group that is still growing is closed after this long.
ALONE = 7  # Requests scored at once, before one waits for company again.

encode = msgspec.json.Encoder().encode
_FLOAT = np.dtype("<f8")


class _Group:
    """Requests to /score, with one query string, that will be scored in one call."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.deadline = perf_counter() + GATHER_SECONDS
        self.bodies: list[bytes] = []
        self.replies: list[asyncio.Future[Reply]] = []


class Scoring:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._open: dict[bytes, _Group] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # The loop holds tasks only weakly.
        self._alone = 0

    def one(self, scope: Scope, body: bytes) -> Awaitable[Reply]:
        """Requests are gathered for as long as each turn of the event loop brings another.

        NumPy takes about as long for thirty rows as for one, and no request waits for a timer.
        But a turn costs as much as a score, so after a wait that found no company, the next few
        requests do not wait, unless there is a commit to share.
        """
        key = scope["query_string"]
        if (group := self._open.get(key)) is None:
            query = parse_query(key)
            if self._alone:
                self._alone -= 1
                return self._lone_reply(query, body)
            group = self._open[key] = _Group()
            task = group.loop.create_task(self._settle(key, query, group))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        reply = group.loop.create_future()
        group.bodies.append(body)
        group.replies.append(reply)
        return reply

    async def batch(self, scope: Scope, body: bytes) -> Reply:
        live, query = self._service.live(), parse_query(scope["query_string"])
        rows, parts, parse = split(body), [], live.parser.parse
        for start in range(0, len(rows), SLICE):
            if len(rows) > SLICE:
                await asyncio.sleep(0)
            transactions: list[Transaction] = []
            try:
                for row in rows[start : start + SLICE]:
                    transactions.append(parse(row))
                parts.append(score(live, transactions, query))
            except InvalidError as error:
                raise error.in_row(start + len(transactions)) from None
            except RowError as error:
                raise refusal(error).in_row(start + error.row) from None
        await self._service.record(parts)
        pieces = []
        for part in parts:
            if query.explain:
                await asyncio.sleep(0)
            pieces.append(encode(part.answers())[1:-1])
        return 200, JSON, b"[%b]" % b",".join(pieces)

    async def _lone_reply(self, query: Query, body: bytes) -> Reply:
        return (await self._replies(query, [body]))[0]

    async def _settle(self, key: bytes, query: Query, group: _Group) -> None:
        size = 1
        while len(group.bodies) > size and perf_counter() < group.deadline:
            size = len(group.bodies)
            await asyncio.sleep(0)
        del self._open[key]
        self._alone = ALONE if len(group.bodies) == 1 and not self._service.recorder else 0
        try:
            results = await self._replies(query, group.bodies)
        except Exception as error:  # Whatever it is, no request may be left waiting.
            for reply in group.replies:
                if not reply.cancelled():
                    reply.set_exception(error)
        else:
            for reply, result in zip(group.replies, results, strict=True):
                if not reply.cancelled():
                    reply.set_result(result)

    async def _replies(self, query: Query, bodies: Sequence[bytes]) -> list[Reply]:
        live, transactions, refused = self._service.live(), {}, {}
        parse = live.parser.parse
        for place, body in enumerate(bodies):
            try:
                transactions[place] = parse(body)
            except HTTPException as error:
                refused[place] = error_reply("/score", error)
        try:
            parts = [score(live, [*transactions.values()], query)] if transactions else []
        except RowError:  # One by one, so that each request gets only its own fault.
            parts = []
            for place, transaction in transactions.items():
                try:
                    parts.append(score(live, [transaction], query))
                except RowError as error:
                    refused[place] = error_reply("/score", refusal(error))
        await self._service.record(parts)
        replies = [(200, JSON, encode(answer)) for part in parts for answer in part.answers()]
        for place in sorted(refused):
            replies.insert(place, refused[place])
        return replies


def score(live: Live, transactions: Sequence[Transaction], query: Query) -> Scored:
    packed, ids, amounts = zip(*transactions, strict=True)
    x = np.ndarray((len(packed), len(packed[0]) // 8), _FLOAT, bytearray().join(packed))
    return Scored.of(live, x, ids, amounts, query.threshold, explain=query.explain)
