"""A bare ASGI endpoint for the scoring routes, on which FastAPI's layers would cost too much."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import perf_counter_ns

from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from app.http.access import SCORE, Access
from app.http.bodies import Bodies
from app.http.errors import Reply, error_reply
from fraudscore.errors import FraudscoreError


@dataclass(slots=True)
class Endpoint:
    """Checks the key, reads the body, calls the handler, counts the request and replies."""

    route: str
    handler: Callable[[Scope, bytes], Awaitable[Reply]]
    access: Access | None  # None where scoring is open to all.
    bodies: Bodies
    count: Callable[[str, int, int], None]  # Takes the route, the status and the nanoseconds.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter_ns()
        try:
            if self.access:
                self.access.check(SCORE, scope)
            body = await self.bodies.read(scope, receive, started)
            status, headers, body = await self.handler(scope, body)
        except (HTTPException, FraudscoreError) as error:
            status, headers, body = error_reply(self.route, error)
        # Counted first, so that whoever has the answer finds it in the metrics.
        self.count(self.route, status, perf_counter_ns() - started)
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": status, "headers": [*headers, length]})
        await send({"type": "http.response.body", "body": body})
