"""The protocol of `fraudscore serve`, which answers a plain scoring request without ASGI.

A task, a scope and FastAPI's layers cost several times as much as a score. So a small request that
has arrived whole, with the right key, goes straight to the batcher or to its route's handler.
uvicorn gets every other one, and the next request on the same connection is judged afresh. zttp
parses and frames them all.
"""

import math
from collections.abc import Callable
from hmac import compare_digest
from time import perf_counter_ns
from types import SimpleNamespace
from typing import Any

from zttp import Data, EndOfMessage, Event, Request

from app.errors import BusyError
from app.http.budget import BUSY, LEAST, Claim
from app.http.connection import Connection, Limits
from app.http.endpoint import Match
from app.http.errors import Reply, error_reply

ROUTE = "/score"
_PATH = ROUTE.encode()


class Protocol(Connection):
    """A connection that passes plain requests to `submit`, for /score, or to what `find` gives."""

    __slots__ = ("_authorization", "_claim", "_count", "_find", "_route", "_submit")

    def __init__(
        self,
        limits: Limits,
        submit: Callable[[bytes, bytes, Callable[[Reply], None]], None],
        find: Callable[[bytes], Match | None],
        count: Callable[[str, int, int], None],
        authorization: bytes | None,
        **options: Any,
    ) -> None:
        super().__init__(limits, **options)
        self._submit, self._count, self._authorization = submit, count, authorization
        self._find, self._route, self._claim = find, ROUTE, Claim(limits.budget)

    def handle_events(self, event: Event) -> None:
        if type(event) is not Request:
            super().handle_events(event)
        elif not self._is_plain(event) or type(data := self.conn.next_event()) is not Data:
            self._pass_on(event, b"")
        elif type(self.conn.next_event()) is not EndOfMessage:
            self._pass_on(event, data.data)
        else:
            self.taken = True
            match = None if event.path == _PATH else self._find(event.path)
            self._route = match.endpoint.route if match else ROUTE
            if not self._claim.admit_least():
                self.loop.call_soon(self._answer, error_reply(self._route, BusyError(BUSY)))
            elif match:
                task = self.loop.create_task(self._call(match, event, data.data))
                task.add_done_callback(self.tasks.discard)
                self.tasks.add(task)
            else:
                self._submit(event.query, data.data, self._answer)

    async def _call(self, match: Match, request: Any, body: bytes) -> None:
        scope = {
            "path_params": match.parameters,
            "query_string": request.query,
            "headers": request.headers.to_list(lowercase_names=True),
            "claim": self._claim,
        }
        self._answer(await match.endpoint.reply(scope, body))

    def _pass_on(self, request: Request, body: bytes) -> None:
        """Give uvicorn a request, with as much of its body as has been read here."""
        super().handle_events(request)
        if self.cycle:
            self.cycle.body[:0] = body
            # An HTTP/1.0 client waits for the close, unless told otherwise, and it is not told.
            self.cycle.keep_alive &= request.http_version == b"1.1"
            if self.cycle.more_body:
                self.cycle.transport = SimpleNamespace(  # type: ignore[assignment]
                    write=self.transport.write,
                    is_closing=self.transport.is_closing,
                    close=self.close_gently,
                )

    def _is_plain(self, request: Request) -> bool:
        headers: Any = request.headers
        key = self._authorization
        return (
            (request.path == _PATH or self._find(request.path) is not None)
            and request.method == b"POST"
            and request.http_version == b"1.1"
            and request.query.isascii()
            and not (request.end_stream or request.expect_continue)
            and 0 < len(length := headers.get(b"content-length", b"")) < 6
            and int(length) <= LEAST
            and headers.get(b"content-encoding") is None
            and (key is None or compare_digest(headers.get(b"authorization", b""), key))
            and self.deadline == math.inf  # Otherwise the server is shutting down.
        )

    def _answer(self, reply: Reply) -> None:
        self._claim.release()
        self._count(self._route, reply[0], perf_counter_ns() - self.since)
        if not self.transport.is_closing():
            self.write(reply)
            self.on_response_complete()
