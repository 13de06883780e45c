"""Sending an answer's head and body in one packet.

uvicorn writes them apart, and each write is a system call and a packet: together a quarter of a
request's time. This uses uvicorn's `http` option, and otherwise only asyncio's own interfaces.
"""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class JoiningTransport:
    """Holds a write back until the next one or, failing that, the end of the loop's turn."""

    _holders: ClassVar[list["JoiningTransport"]] = []  # Of this turn, for one call to flush.

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""
        self._soon = asyncio.get_running_loop().call_soon
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            held, self._held = self._held, b""
            self._transport.write(held + data)
        else:
            self._held = data
            if not self._holders:
                self._soon(self._flush_all)
            self._holders.append(self)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._held and not self.is_closing():
            self.write(b"")

    def _flush_all(self) -> None:
        while self._holders:
            self._holders.pop()._flush()


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        joining: Any = JoiningTransport(transport)
        super().connection_made(joining)
