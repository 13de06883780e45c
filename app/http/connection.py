"""uvicorn's HTTP/1.1 protocol, with limits on what one connection may hold and for how long."""

import asyncio
import heapq
import resource
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any

import zttp
from uvicorn.protocols.http.flow_control import CLOSE_HEADER, FlowControl
from uvicorn.protocols.http.zttp_impl import RequestResponseCycle, ZttpProtocol

from app.errors import BusyError
from app.http.budget import BUSY, LEAST, Budget
from app.http.errors import TEXT, Reply, error_reply

MAX_CONNECTIONS = 4096
SPARE_FILES = 128  # Descriptors that are kept for the store, the log and new arrivals.
MOST_BUFFERED = 2**18 + 2**16  # One read of the socket, on top of a head or of unread body.
PARTING_SECONDS = 1  # At shutdown, for a request that is already on its way.
REFUSAL = error_reply("/score", BusyError(BUSY))


def _most_connections() -> int:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(max(files - SPARE_FILES, files // 2), MAX_CONNECTIONS)


@dataclass(frozen=True)
class Limits:
    """What all the connections of a worker share."""

    budget: Budget
    timeout: float  # Seconds for a head to arrive, or for an answer to be read.
    keep_alive: float
    count_drop: Callable[[], None]
    connections: int = field(default_factory=_most_connections)


class _Flow(FlowControl):
    """uvicorn reads on whenever a route asks for a body, even one that has all come."""

    is_held = False

    def resume_reading(self) -> None:
        if not self.is_held:
            super().resume_reading()


class Connection(ZttpProtocol):
    """One client's connection. It has one request at a time, and reads little beyond that one."""

    # With over thirty attributes in its dictionary, Python would look up each of them slowly.
    __slots__ = (
        *("limits", "taken", "since", "_idle", "_stalled", "_ended", "_received", "_held"),
        *("_unread", "_timeout", "_keep_alive", "_timer"),
    )
    flow: _Flow
    cycle: RequestResponseCycle | None  # type: ignore[assignment]

    def __init__(self, limits: Limits, **options: Any) -> None:
        super().__init__(**options)
        self.limits = limits
        self.taken = False  # A subclass has a whole request, of which uvicorn knows nothing.
        self.since = perf_counter_ns()  # When the present request, or the present pause, began.
        self._idle = False  # Between requests. A new connection owes its first one.
        self._stalled = False  # The next request waits until the client reads the last answer.
        self._ended = False  # The client will send no more.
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
        if self._idle:
            self._idle, self.since = False, perf_counter_ns()
        if (cycle := self.cycle) and cycle.response_complete and cycle.more_body:
            super().data_received(data)  # The rest of a refused body, which is thrown away.
            if not cycle.more_body and self.cycle is cycle:
                self.cycle = None
                self._rest()
            return
        self._received += len(data)
        if self._received > LEAST and not self._hold(min(self._received, MOST_BUFFERED)):
            self._refuse()
            return
        try:
            self.handle_events(self.conn.receive_event(data))
        except zttp.RemoteProtocolError:
            self.handle_remote_protocol_error()
        if self._held:
            self._pace()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has only closed its own side still gets its answers."""
        self._ended = True
        return self._has_request()

    def pause_writing(self) -> None:
        super().pause_writing()
        if not self._hold(MOST_BUFFERED):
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
        conn.send_data(body)
        conn.end_message()
        self.transport.write(conn.data_to_send())
        if conn.should_close():
            self.transport.close()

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
            except zttp.RemoteProtocolError:
                self.handle_remote_protocol_error()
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
