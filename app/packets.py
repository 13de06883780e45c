"""Sending an answer's head and body in one packet.

uvicorn writes them apart, and each write is a system call and a packet: together a quarter of a
request's time. This uses uvicorn's `http` option, and otherwise only asyncio's own interfaces.
"""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class JoiningTransport:
    """Holds writes back until the end of the loop's turn, and then sends all connections' at once.

    The first answer of a turn leaves as soon as it is whole, so a lone request never waits.
    """

    _holders: ClassVar[list["JoiningTransport"]] = []  # Of this turn, for one call to flush.

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""
        self._soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        holders, is_second = self._holders, self._held
        self._held += data
        if not is_second:
            if not holders:
                self._soon(self._flush_all)
            holders.append(self)
        elif len(holders) == 1 or len(self._held) > 2**14:  # Large ones need the flow control.
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)

    def _flush_all(self) -> None:
        holders = self._holders.copy()
        self._holders.clear()
        for holder in holders:
            holder._flush()


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        joining: Any = JoiningTransport(transport)
        super().connection_made(joining)
