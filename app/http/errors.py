"""Errors as HTTP answers. None of them quotes a value from the request."""

from collections.abc import Sequence
from typing import Any

from starlette.exceptions import HTTPException

from fraudscore.errors import (
    DatabaseError,
    FraudscoreError,
    RefusedError,
    RowError,
    UnknownVersionError,
)

Location = Sequence[str | int]
_STATUS = {UnknownVersionError: 404, RefusedError: 409, DatabaseError: 503}


class InvalidError(HTTPException):
    """A 422 that says where the fault is, in FastAPI's form."""

    def __init__(self, location: Location, message: str, kind: str = "value_error") -> None:
        super().__init__(422)
        self.location, self.message, self.kind = list(location), message, kind

    def in_row(self, row: int) -> "InvalidError":
        return InvalidError(
            ["body", row, *self.location[1:]], f"row {row}: {self.message}", self.kind
        )


def refusal(error: RowError) -> InvalidError:
    return InvalidError(["body", error.feature], f"{error.feature} {error.problem}")


def as_http(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, FraudscoreError):
        status = _STATUS.get(type(error), 422)
        return (
            InvalidError(["body"], str(error))
            if status == 422
            else HTTPException(status, str(error))
        )
    # An OSError: the disk is full, or the store is read-only or another user's.
    return HTTPException(409, f"the store cannot be changed: {error}")


def answer(path: str, error: HTTPException) -> tuple[int, dict[str, Any]]:
    """The status and body. The Open Inference Protocol has a form of its own."""
    invalid = error if isinstance(error, InvalidError) else None
    if path == "/v2" or path.startswith("/v2/"):
        return (
            (400, {"error": invalid.message})
            if invalid
            else (error.status_code, {"error": error.detail})
        )
    if invalid:
        return 422, {
            "detail": [{"type": invalid.kind, "loc": invalid.location, "msg": invalid.message}]
        }
    return error.status_code, {"detail": error.detail}
