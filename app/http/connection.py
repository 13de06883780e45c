"""uvicorn's HTTP/1.1 protocol, with limits on what one connection may hold and for how long."""

import asyncio
import heapq
import re
import resource
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter_ns
from typing import Any
from urllib.parse import unquote

import zttp
from uvicorn.protocols.http.flow_control import CLOSE_HEADER, FlowControl
from uvicorn.protocols.http.zttp_impl import RequestResponseCycle, ZttpProtocol

from app.errors import BusyError
from app.http.budget import BUSY, LEAST, PIECE, Budget
from app.http.errors import TEXT, Reply, error_reply

MAX_CONNECTIONS = 4096
SPARE_FILES = 128  # Descriptors that are kept for the store, the log and new arrivals.
MOST_BUFFERED = 2**18 + 2**16  # One read of the socket, on top of a head or of unread body.
PARTING_SECONDS = 1  # At shutdown, for a request that is already on its way.
REFUSAL = error_reply("/score", BusyError(BUSY))
INVALID = "Invalid HTTP request received."
LARGE_HEAD = " Its head is too large: send under 100 headers, 16 KiB in a line and 64 KiB in all."
_ORIGIN = re.compile(rb"https?://[^/]*", re.IGNORECASE)


def _most_connections() -> int:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(max(files - SPARE_FILES, files // 2), MAX_CONNECTIONS)


def _without_origin(app: Callable[..., Awaitable[None]], scope: Any, *rest: Any) -> Awaitable[None]:
    """Call `app`, with `/score` for the absolute form `http://host/score` (RFC 9112, 3.2.2)."""
    if origin := _ORIGIN.match(scope["raw_path"]):
        path = scope["raw_path"][origin.end() :] or b"/"
        scope.update(raw_path=path, path=unquote(path))
    return app(scope, *rest)


@dataclass(frozen=True)
class Limits:
    """What all the connections of a worker share."""

    budget: Budget
    timeout: float  # Seconds for a head to arrive, or for an answer to be read.
    keep_alive: float
    count_drop: Callable[[], None]
    connections: int = field(default_factory=_most_connections)


class _Flow(FlowControl):
    """Flow control that stays paused while `is_held`, even if uvicorn asks to resume."""

    is_held = False

    def resume_reading(self) -> None:
        if not self.is_held:
            super().resume_reading()


class Connection(ZttpProtocol):
    """One client's connection. It has one request at a time, and reads little beyond that one.

    State       How to tell                          Ends when                 Limit of time
    Idle        `_idle`                              a byte comes              keep-alive
    Head        none of the others                   the head is whole         timeout
    Taken       `taken`                              the subclass answers      none
    In a route  `cycle`, with its answer unfinished  the route answers         the route's own
    Discarding  `cycle`, answered, with `more_body`  the body ends             timeout
    Lingering   the same, and `_lingering`           the client closes         timeout
    Stalled     `_stalled`                           the client reads          timeout

    In any state, `_ended` means that it closes once the requests that have come are answered.
    """

    # With over thirty attributes in its dictionary, Python would look up each of them slowly.
    __slots__ = (
        *("limits", "taken", "since", "_idle", "_stalled", "_ended", "_received", "_held"),
        *("_unread", "_timeout", "_keep_alive", "_timer", "_lingering", "_tail"),
    )
    flow: _Flow
    cycle: RequestResponseCycle | None  # type: ignore[assignment]

    def __init__(self, limits: Limits, **options: Any) -> None:
        super().__init__(**options)
        self.limits, self.app = limits, partial(_without_origin, self.app)
        self.taken = False  # A subclass has a whole request, of which uvicorn knows nothing.
        self.since = perf_counter_ns()  # When the present request, or the present pause, began.
        self._idle = False  # Between requests. A new connection owes its first one.
        self._stalled = False  # The next request waits until the client reads the last answer.
        self._ended = False  # The client will send no more.
        self._lingering = False  # We will send no more.
        self._tail = b""  # The last byte that was read.
        self._received = self._held = 0  # Bytes since it was idle, and those on the budget.
        self._unread = 0.0  # Seconds for which the present answer has waited for the client.
        self._timeout, self._keep_alive = limits.timeout, limits.keep_alive

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(transport)
        self._watch()
        if len(self.connections) > self.limits.connections:
            self._make_room()
        if self.server_state.lame_duck:
            self.shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        self._hold(0)

    def data_received(self, data: bytes) -> None:
        if self._lingering:
            return
        if self._idle:
            self._idle, self.since = False, perf_counter_ns()
        if (cycle := self.cycle) and cycle.response_complete and cycle.more_body:
            super().data_received(data)  # The rest of a refused body, which is thrown away.
            if not cycle.more_body and self.cycle is cycle:
                self.cycle = None
                self._rest()
            return
        self._received += len(data)
        if self._received > LEAST and not self._hold(
            max(min(self._received, MOST_BUFFERED), self._held)
        ):
            self._refuse()
            return
        try:
            try:
                event: zttp.Event = self.conn.receive_event(data)
            except zttp.RemoteProtocolError:
                if (request := self._after_empty_line(data)) is None:
                    raise
                event = request
            self.handle_events(event)
        except zttp.RemoteProtocolError as error:
            self._reject(error)
        self._tail = data[-1:]
        if self._held:
            self._pace()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has only closed its own side still gets its answers."""
        self._ended = True
        return self._has_request()

    def pause_writing(self) -> None:
        super().pause_writing()
        if not self._hold(max(MOST_BUFFERED, self.transport.get_write_buffer_size())):
            self._drop()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._stalled:
            self._stalled = False
            self.loop.call_soon(self.on_response_complete)

    def write(self, reply: Reply) -> None:
        status, headers, body = reply
        conn = self.conn
        conn.send_response(status, [*headers, (b"content-length", b"%d" % len(body))])
        sent = b""
        while len(body) > PIECE:
            conn.send_data(body[:PIECE])
            sent, body = sent + conn.data_to_send(), body[PIECE:]
        conn.send_data(body)
        conn.end_message()
        self.transport.write(sent + conn.data_to_send())
        if conn.should_close():
            self.transport.close()

    def close_gently(self) -> None:
        """To close while a body is still coming would reset the connection, and lose the answer."""
        if self._in_route() or not (self.cycle and self.cycle.more_body):
            self.transport.close()
        elif not self.transport.is_closing():
            self._lingering = True
            self.transport.write_eof()

    def on_response_complete(self) -> None:
        """Go on to the next request, if one has come."""
        if self.transport.is_closing():
            return
        self.since = perf_counter_ns()
        if self.cycle and self.cycle.more_body:
            self.cycle.body.clear()
            self._hold(0)
        elif self.flow.write_paused:
            self._stalled = True
        else:
            self.cycle, self.taken, self._unread = None, False, 0.0
            self.conn.start_next_cycle()
            try:
                if (event := self.conn.next_event()) is zttp.NEED_DATA:
                    self._rest()
                else:
                    self.handle_events(event)
            except zttp.RemoteProtocolError as error:
                self._reject(error)
        if self._ended or self.flow.read_paused:
            self._pace()

    def send_400_response(self, msg: str) -> None:
        self._end((400, TEXT, msg.encode()))

    def shutdown(self) -> None:
        """Close after the next answer. To close at once would fail a request on its way here."""
        self.server_state.lame_duck = True
        self.retire(PARTING_SECONDS)
        self._timeout = self._keep_alive = PARTING_SECONDS
        self.since = perf_counter_ns()
        self._timer.cancel()
        self._watch()

    def _should_upgrade(self) -> bool:
        """An offer of HTTP/2, which Java and curl make, is declined without a warning."""
        return False

    def _after_empty_line(self, data: bytes) -> zttp.Request | None:
        """Parse afresh a head that follows an empty line (RFC 9112, 2.2), if this is one."""
        if not (self.cycle or self.taken) and (self._tail == b"\n" or data.startswith(b"\r\n")):
            conn = zttp.Connection(zttp.SERVER)
            with suppress(zttp.RemoteProtocolError):
                if type(event := conn.receive_event(data.lstrip(b"\r\n"))) is zttp.Request:
                    self.conn = conn
                    return event
        return None

    def _reject(self, error: zttp.RemoteProtocolError) -> None:
        message = INVALID + LARGE_HEAD * ("size limit" in str(error))
        self.logger.warning(message)
        self.send_400_response(message)

    def _has_request(self) -> bool:
        return self.taken or (self.cycle is not None and not self.cycle.more_body)

    def _in_route(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _rest(self) -> None:
        self._idle, self._received = True, 0
        if self._held:
            self._hold(0)

    def _pace(self) -> None:
        """Read nothing more while a whole request is waiting for its answer."""
        self.flow.is_held = self._has_request()
        if self.flow.is_held:
            self.flow.pause_reading()
        elif self._ended:
            self.transport.close()
        elif not self.cycle or not self.cycle.body:
            self.flow.resume_reading()

    def _hold(self, size: int) -> bool:
        buffers = self.limits.budget.buffers
        if fits := size - self._held <= buffers.free:
            buffers.free -= size - self._held
            self._held = size
        return fits

    def _make_room(self) -> None:
        """Drop those that have kept us waiting longest, many at once as the search is slow."""
        waiting = [
            other
            for other in self.connections
            if isinstance(other, Connection)
            and other is not self
            and (not other._has_request() or other.flow.write_paused)
        ]
        for other in heapq.nsmallest(len(waiting) // 16 + 1, waiting, lambda other: other.since):
            other._drop()
        if not waiting:
            self._refuse()

    def _watch(self) -> None:
        """One slow timer for a connection, because one for each request would cost too much."""
        period = min(self._timeout, self._keep_alive) / 4
        self._timer = self.loop.call_later(period, self._check, period)

    def _check(self, period: float) -> None:
        self._watch()
        waited = (perf_counter_ns() - self.since) / 1e9
        if self.transport.get_write_buffer_size():
            self._unread += period
            if self._unread > self.limits.timeout:
                self._drop()
        elif self._idle:
            if waited > self._keep_alive:
                self.transport.close()
        # A route that is reading a body has its own limit of time, and answers 408.
        elif waited > self._timeout and not (self.taken or self._in_route()):
            self._drop()

    def _drop(self) -> None:
        self.limits.count_drop()
        self.connections.discard(self)
        self.transport.abort()

    def _refuse(self) -> None:
        self.limits.count_drop()
        if self._has_request():  # It gets its answer. What was sent after it is lost.
            self._ended = True
            self._pace()
        else:
            self._end(REFUSAL)

    def _end(self, reply: Reply) -> None:
        if self.cycle:
            self.cycle.disconnected = True
        if not (self.cycle and self.cycle.response_started and self._in_route()):
            with suppress(zttp.LocalProtocolError):  # No body may follow a HEAD.
                self.write((reply[0], (*reply[1], CLOSE_HEADER), reply[2]))
        self.transport.close()
