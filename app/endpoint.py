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

from app import access, problems
from app.problems import InvalidError
from app.service import Service
from app.transactions import NUMBER
from fraudscore.names import listing

Headers = tuple[tuple[bytes, bytes], ...]
Handler = Callable[[Scope, bytes], Awaitable[tuple[bytes, Headers]]]

JSON: Headers = ((b"content-type", b"application/json"),)
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Endpoint:
    """Checks the key, reads the body, calls the handler, counts the request and answers."""

    def __init__(self, service: Service, route: str, handler: Handler) -> None:
        self._service, self._route, self._handler = service, route, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, service, status = perf_counter_ns(), self._service, 200
        try:
            service.access.check(access.SCORE, scope)
            body, headers = await self._handler(scope, await service.bodies.read(scope, receive))
        except HTTPException as error:
            status, problem = problems.answer(self._route, error)
            body = msgspec.json.encode(problem)
            headers = (
                *JSON,
                *((k.lower().encode(), v.encode()) for k, v in (error.headers or {}).items()),
            )
            error.__traceback__ = (
                None  # It holds the body, in a cycle that is slow to be collected.
            )
        # Counted first, so that whoever has the answer finds it in the metrics.
        service.metrics.request(self._route, status, perf_counter_ns() - started)
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": status, "headers": [*headers, length]})
        await send({"type": "http.response.body", "body": body})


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
