"""Reading and unpacking request bodies, within the limits of size, time and the budget."""

import asyncio
import io
import zlib
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope

from app.errors import InvalidError, TooLargeError
from app.http.budget import SMALL, Claim

MAX_BYTES = 16 * 2**20
SLOW_TO_UNPACK = 2**11  # Bytes, which may become a thousand times as many.
MAX_MEMBERS = 1024  # Of a gzip body. Each one costs a copy of the bytes that follow it.
_GZIP = 16 + zlib.MAX_WBITS
_FORMATS = {b"gzip": _GZIP, b"x-gzip": _GZIP, b"deflate": zlib.MAX_WBITS}


async def read_body(scope: Scope, receive: Receive, timeout: float) -> bytes:
    claim: Claim = scope["claim"]
    headers = dict(scope["headers"])
    declared = int(headers.get(b"content-length", b"").lstrip(b"0") or 0)
    # A body that cannot fit is refused unread, but only bytes that have come hold any room.
    claim.admit(_checked(declared))
    claim.release()
    encoding = headers.get(b"content-encoding", b"").lower()
    unpacker = None if encoding in (b"", b"identity") else _Unpacker(encoding)
    body, more = io.BytesIO(), True  # Unlike a list of parts, it becomes bytes without a copy.
    try:
        async with asyncio.timeout(timeout):
            while more:
                if (message := await receive())["type"] != "http.request":
                    raise HTTPException(400, "the client left before the body was complete")
                part, more = message.get("body", b""), message.get("more_body", False)
                if unpacker and len(part) > SLOW_TO_UNPACK:
                    async with claim.budget.unpacking:  # One such part in a turn of the loop.
                        await asyncio.sleep(0)
                body.write(unpacker.unpack(part, more) if unpacker else part)
                if (size := _checked(body.tell())) > SMALL or not more:
                    claim.admit(size)
    except TimeoutError:
        late = f"the body did not arrive within {timeout:g} seconds"
        raise HTTPException(408, late, {"Connection": "close"}) from None
    return body.getvalue()


class _Unpacker:
    def __init__(self, encoding: bytes) -> None:
        if encoding not in _FORMATS:
            advice = "Content-Encoding must be gzip or deflate, or be left out"
            raise HTTPException(415, advice, {"Accept-Encoding": "gzip, deflate"})
        self._name, self._size = encoding.decode(), 0
        self._format, self._members = _FORMATS[encoding], 1
        self._stream = zlib.decompressobj(self._format)

    def unpack(self, part: bytes, more: bool) -> bytearray:
        self._size = _checked(self._size + len(part))
        with suppress(zlib.error):
            unpacked = bytearray(self._stream.decompress(part, MAX_BYTES + 1))
            while (rest := self._stream.unused_data) and self._format == _GZIP:
                self._members += 1
                if self._members > MAX_MEMBERS:
                    raise TooLargeError(f"the body is over the limit of {MAX_MEMBERS} gzip members")
                self._stream = zlib.decompressobj(_GZIP)
                unpacked += self._stream.decompress(rest, MAX_BYTES + 1 - _checked(len(unpacked)))
            _checked(len(unpacked))
            if (more or self._stream.eof) and not self._stream.unused_data:
                return unpacked
        raise InvalidError(["body"], f"the body is not one whole {self._name} stream")


def _checked(size: int) -> int:
    if size > MAX_BYTES:
        raise TooLargeError(f"the body is over the limit of {MAX_BYTES // 2**20} MiB")
    return size
