"""The endpoint of a scoring route, whose handler takes and gives plain bytes."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from time import perf_counter_ns
from typing import NamedTuple, cast

from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from app.http.access import SCORE, Access
from app.http.bodies import read_body
from app.http.errors import CRASH, Reply, error_reply
from fraudscore.errors import FraudscoreError

logger = logging.getLogger("fraudscore")


@dataclass(slots=True)
class Endpoint:
    """Checks the key, reads the body, calls the handler, counts the request and replies."""

    route: str
    handler: Callable[[Scope, bytes], Awaitable[Reply]]
    access: Access
    timeout: float
    count: Callable[[str, int, int], None]  # Takes the route, the status and the nanoseconds.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter_ns(), 500
        try:
            self.access.check(SCORE, scope)
            body = await read_body(scope, receive, self.timeout)
            await scope["claim"].take_turn()
            status, headers, body = await self.handler(scope, body)
        except (HTTPException, FraudscoreError) as error:
            status, headers, body = error_reply(self.route, error)
        finally:
            scope["claim"].end_turn()
            # Counted first, so that whoever has the answer finds it in the metrics.
            self.count(self.route, status, perf_counter_ns() - started)
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": status, "headers": [*headers, length]})
        await send({"type": "http.response.body", "body": body})

    async def reply(self, scope: Scope, body: bytes) -> Reply:
        """The handler's reply alone, for a caller that does the rest itself."""
        try:
            return await self.handler(scope, body)
        except (HTTPException, FraudscoreError, OSError) as error:
            return error_reply(self.route, error)
        except Exception:  # Whatever it is, the request may not be left waiting.
            logger.exception("Scoring failed")
            return CRASH


class Match(NamedTuple):
    """The endpoint of a path, with the parameters in that path."""

    endpoint: Endpoint
    parameters: dict[str, str]


def match(routes: Sequence[Route], path: bytes) -> Match | None:
    """Find a path among the scoring routes. One that needs decoding is left to uvicorn."""
    if path.isascii() and b"%" not in path:
        for route in routes:
            if found := route.path_regex.match(path.decode()):
                return Match(cast(Endpoint, route.endpoint), found.groupdict())
    return None
