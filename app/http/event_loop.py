"""An event loop whose connections send an answer's head and body in one packet.

uvicorn writes the two apart, and each write is a system call and a packet: together a fifth of a
request's time. The loop is given to uvicorn's `loop` option, and uses only asyncio's interfaces.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import uvloop

LARGE = 2**14  # Bytes that are never held, so that the transport's flow control sees them.
_DELEGATED = [
    name for name in dir(asyncio.Transport) if not name.startswith(("_", "write", "close"))
]


class Loop(uvloop.Loop):
    """uvloop, with a buffered transport under each connection that a server accepts."""

    async def create_server(
        self, protocol_factory: Callable[[], asyncio.BaseProtocol], *args: Any, **options: Any
    ) -> Any:
        outbox = _Outbox(self)
        return await super().create_server(
            lambda: _WrappingProtocol(protocol_factory(), outbox), *args, **options
        )


class _Outbox:
    """The connections that have written in this turn of the loop. They send in one burst."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.holders: list[_BufferedTransport] = []
        self.is_quiet = True  # The last burst was of one answer.

    def flush(self) -> None:
        holders, self.holders = self.holders, []
        self.is_quiet = len(holders) == 1
        for holder in holders:
            holder.flush()


class _BufferedTransport(asyncio.Transport):
    """Holds writes until the turn ends. In quiet times an answer leaves as soon as it is whole."""

    def __init__(self, transport: asyncio.Transport, outbox: _Outbox) -> None:
        self._transport, self._outbox, self._held = transport, outbox, b""
        # `__getattr__` would do this too, but it slows down every attribute of the class.
        for name in _DELEGATED:
            setattr(self, name, getattr(transport, name))

    def write(self, data: Any) -> None:
        outbox = self._outbox
        if self._held:
            self._held += data
            if outbox.is_quiet or len(self._held) > LARGE:
                self.flush()
        else:
            self._held = data
            if not outbox.holders:
                outbox.loop.call_soon(outbox.flush)
            outbox.holders.append(self)

    def flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)

    def close(self) -> None:
        self.flush()
        self._transport.close()


class _WrappingProtocol(asyncio.Protocol):
    """Gives a new connection to the server's protocol, with the transport wrapped."""

    def __init__(self, protocol: asyncio.BaseProtocol, outbox: _Outbox) -> None:
        self._protocol, self._outbox = protocol, outbox

    def connection_made(self, transport: Any) -> None:
        transport.set_protocol(self._protocol)
        self._protocol.connection_made(_BufferedTransport(transport, self._outbox))
