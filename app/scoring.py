"""POST /score and POST /score/batch."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
from starlette.types import Scope

from app.answers import Answer, Scored
from app.endpoint import JSON, Headers, Query, parse_query
from app.live import Live
from app.problems import InvalidError
from app.service import Service
from app.transactions import Transaction, split
from fraudscore.errors import RowError

SLICE = 250  # Rows of a batch handled before other requests get a turn.
ALONE = 7  # Requests scored at once, before one waits for company again.

encode = msgspec.json.Encoder().encode
_FLOAT = np.dtype("<f8")


def score(live: Live, transactions: Sequence[Transaction], query: Query) -> Scored:
    packed, ids, amounts = zip(*transactions, strict=True)
    x = np.ndarray((len(packed), len(packed[0]) // 8), _FLOAT, bytearray().join(packed))
    return Scored.of(live, x, ids, amounts, query.threshold, explain=query.explain)


def refusal(error: RowError) -> InvalidError:
    return InvalidError(["body", error.feature], f"{error.feature} {error.problem}")


@dataclass(slots=True)
class _Group:
    """Requests that are scored together. The first of them to resume does it for all."""

    transactions: list[Transaction] = field(default_factory=list)
    results: Sequence[Answer | InvalidError] = ()
    logged: asyncio.Event | None = None


class Scoring:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._open: dict[tuple[Live, Query], _Group] = {}
        self._alone = 0

    async def one(self, scope: Scope, body: bytes) -> tuple[bytes, Headers]:
        """Requests that arrive in one turn of the event loop are scored together in the next.

        NumPy takes about as long for thirty rows as for one, and no request waits for a timer.
        But the turn costs as much as a score, so after a wait that found no company, the next
        few requests do not wait, unless there is a commit to share.
        """
        key = live, query = self._service.live(), parse_query(scope["query_string"])
        transaction = live.parser.parse(body)
        if (group := self._open.get(key)) is None:
            group = self._open[key] = _Group()
        place = len(group.transactions)
        group.transactions.append(transaction)
        if self._alone:
            self._alone -= 1
        else:
            await asyncio.sleep(0)
            if len(group.transactions) == 1 and not self._service.recorder:
                self._alone = ALONE

        if self._open.get(key) is group:
            del self._open[key]
            await self._settle(live, query, group)
        elif group.logged:
            await group.logged.wait()
        if isinstance(result := group.results[place], InvalidError):
            raise result
        return encode(result), JSON

    async def batch(self, scope: Scope, body: bytes) -> tuple[bytes, Headers]:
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
        await self._service.log(parts)
        pieces = []
        for part in parts:
            if query.explain:
                await asyncio.sleep(0)
            self._service.count(part)
            pieces.append(encode(part.answers())[1:-1])
        return b"[%b]" % b",".join(pieces), JSON

    async def _settle(self, live: Live, query: Query, group: _Group) -> None:
        rows, refused = group.transactions, {}
        try:
            parts = [score(live, rows, query)]
        except RowError:  # One by one, so that each request gets only its own fault.
            parts = []
            for place, row in enumerate(rows):
                try:
                    parts.append(score(live, [row], query))
                except RowError as error:
                    refused[place] = refusal(error)
        try:
            if self._service.recorder:
                group.logged = asyncio.Event()
                await self._service.log(parts)
        finally:  # The others get their answers even if this request is cancelled.
            results: list[Answer | InvalidError] = []
            for part in parts:
                self._service.count(part)
                results += part.answers()
            for place, fault in refused.items():
                results.insert(place, fault)
            group.results = results
            if group.logged:
                group.logged.set()
