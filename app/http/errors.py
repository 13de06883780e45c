"""Errors as HTTP replies."""

from typing import Any

import msgspec
from starlette.exceptions import HTTPException

from app.errors import BusyError, InvalidError, NotFoundError, NotReadyError, TooLargeError
from fraudscore.errors import DatabaseError, RefusedError, RowError, UnknownVersionError
from fraudscore.store.files import UnreachableError

Headers = tuple[tuple[bytes, bytes], ...]
Reply = tuple[int, Headers, bytes]  # The status, the headers and the body.

JSON: Headers = ((b"content-type", b"application/json"),)
TEXT: Headers = ((b"content-type", b"text/plain; charset=utf-8"),)
# As Starlette answers an exception that nothing handles.
CRASH: Reply = 500, TEXT, b"Internal Server Error"
_STATUS: dict[type[Exception], int] = {
    NotFoundError: 404,
    UnknownVersionError: 404,
    RefusedError: 409,
    TooLargeError: 413,
    NotReadyError: 503,
    DatabaseError: 503,
}


def error_reply(path: str, error: Exception) -> Reply:
    """The reply to an HTTPException, a FraudscoreError or an OSError."""
    if isinstance(error, RowError):
        error = InvalidError.of(error).in_row(error.row)
    elif isinstance(error, UnreachableError):
        error = BusyError(str(error))
    status, message, headers = (
        next((_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS), 422),
        str(error),
        JSON,
    )
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
        headers += tuple((k.lower().encode(), v.encode()) for k, v in (error.headers or {}).items())
    elif isinstance(error, BusyError):
        status, headers = 503, (*JSON, (b"retry-after", b"1"))
    elif isinstance(error, OSError):  # A full disk, or a store that is read-only or another user's.
        status, message = 409, f"the store cannot be changed: {error}"

    body: dict[str, Any] = {"detail": message}
    if path == "/v2" or path.startswith("/v2/"):  # The Open Inference Protocol has its own form.
        status, body = 400 if status == 422 else status, {"error": message}
    elif status == 422:
        fault = error if isinstance(error, InvalidError) else InvalidError(["body"], message)
        body = {"detail": [{"type": fault.kind, "loc": fault.location, "msg": message}]}
    return status, headers, msgspec.json.encode(body)
