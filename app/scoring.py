"""POST /score and POST /score/batch."""

import asyncio
from collections.abc import Sequence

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

encode = msgspec.json.Encoder().encode
_Waiting = list[tuple[Transaction, asyncio.Future[Answer]]]


def score(live: Live, transactions: Sequence[Transaction], query: Query) -> Scored:
    packed, ids, amounts = zip(*transactions, strict=True)
    x = np.frombuffer(bytearray().join(packed), "<f8").reshape(len(packed), -1)
    return Scored.of(live, x, ids, amounts, query.threshold, explain=query.explain)


def refusal(error: RowError) -> InvalidError:
    return InvalidError(["body", error.feature], f"{error.feature} {error.problem}")


class Scoring:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[tuple[Live, Query], _Waiting] = {}
        self._logging: set[asyncio.Task[None]] = set()  # The loop keeps no hold on its tasks.

    async def one(self, scope: Scope, body: bytes) -> tuple[bytes, Headers]:
        """Requests that arrive in one turn of the event loop are scored together in the next.

        NumPy takes about as long for thirty rows as for one, and no request waits for a timer.
        """
        live, query = self._service.live(), parse_query(scope["query_string"])
        transaction = live.parser.parse(body)
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        answer = loop.create_future()
        self._waiting.setdefault((live, query), []).append((transaction, answer))
        return encode(await answer), JSON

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

    def _flush(self) -> None:
        groups, self._waiting = self._waiting, {}
        for (live, query), waiting in groups.items():
            self._score_together(live, query, waiting)

    def _score_together(self, live: Live, query: Query, waiting: _Waiting) -> None:
        try:
            scored = score(live, [transaction for transaction, _ in waiting], query)
        except Exception as error:  # Each request must get an answer, and only its own fault.
            if len(waiting) > 1:
                for request in waiting:
                    self._score_together(live, query, [request])
            elif not (answer := waiting[0][1]).done():
                answer.set_exception(refusal(error) if isinstance(error, RowError) else error)
            return
        if self._service.recorder:
            task = asyncio.create_task(self._log_and_answer(scored, waiting))
            self._logging.add(task)
            task.add_done_callback(self._logging.discard)
        else:
            self._answer(scored, waiting)

    async def _log_and_answer(self, scored: Scored, waiting: _Waiting) -> None:
        try:
            await self._service.log([scored])
        finally:
            self._answer(scored, waiting)

    def _answer(self, scored: Scored, waiting: _Waiting) -> None:
        self._service.count(scored)
        for (_, future), answer in zip(waiting, scored.answers(), strict=True):
            if not future.done():
                future.set_result(answer)
