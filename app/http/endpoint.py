"""What the scoring routes share: a bare ASGI handler, and the query string."""

import math
from collections.abc import Awaitable, Callable
from functools import lru_cache
from time import perf_counter_ns
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from app.codecs.payments import NUMBER
from app.http import access
from app.http import errors as problems
from app.http.errors import InvalidError
from app.runtime.service import Service
from fraudscore.inputs.names import listing

Headers = tuple[tuple[bytes, bytes], ...]
Reply = tuple[int, Headers, bytes]  # The status, the headers and the body.
Handler = Callable[[Scope, bytes], Awaitable[Reply]]

JSON: Headers = ((b"content-type", b"application/json"),)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Endpoint:
    """Checks the key, reads the body, calls the handler, counts the request and answers."""

    def __init__(self, service: Service, route: str, handler: Handler) -> None:
        self._service, self._route, self._handler = service, route, handler
        self._is_guarded = not service.access.is_open(access.SCORE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, service = perf_counter_ns(), self._service
        try:
            if self._is_guarded:
                service.access.check(access.SCORE, scope)
            body = await service.bodies.read(scope, receive, started)
            status, headers, body = await self._handler(scope, body)
        except HTTPException as error:
            status, headers, body = error_reply(self._route, error)
        # Counted first, so that whoever has the answer finds it in the metrics.
        service.metrics.request(self._route, status, perf_counter_ns() - started)
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": status, "headers": [*headers, length]})
        await send({"type": "http.response.body", "body": body})


def error_reply(path: str, error: HTTPException) -> Reply:
    status, problem = problems.answer(path, error)
    extra = ((k.lower().encode(), v.encode()) for k, v in (error.headers or {}).items())
    return status, (*JSON, *extra), msgspec.json.encode(problem)


class Query(NamedTuple):
    threshold: float | None = None
    explain: bool = False


@lru_cache(maxsize=64)
def parse_query(text: bytes) -> Query:
    query, seen = Query(), set()
    for name, value in parse_qsl(text.decode("latin-1"), keep_blank_values=True):
        problem = None
        if name not in Query._fields:
            problem = f"unknown query parameter {listing([name])}; expected threshold or explain"
        elif name in seen:
            problem = f"{name} is given twice"
        elif name == "threshold":
            value = value.replace("e ", "e+")  # A plus sign that was not escaped.
            if NUMBER.fullmatch(value) and math.isfinite(float(value)):
                query = query._replace(threshold=float(value))
            else:
                problem = "threshold must be a finite number"
        elif value.lower() in _BOOLEANS:
            query = query._replace(explain=_BOOLEANS[value.lower()])
        else:
            problem = "explain must be true or false"
        if problem:
            raise InvalidError(["query", name[:40]], problem)
        seen.add(name)
    return query
