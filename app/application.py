"""The FastAPI application, which puts the routes and the service together."""

from collections.abc import Awaitable
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from app.errors import InvalidError
from app.http import access
from app.http.endpoint import Endpoint
from app.http.errors import error_reply
from app.routes import console, decisions, health, models, openapi, score, v2
from app.runtime.batcher import Batcher
from app.service import Service
from app.settings import Settings
from fraudscore import FraudscoreError, __version__


class Application(FastAPI):
    """FastAPI, with a short cut to the scoring routes.

    FastAPI's own layers take longer than scoring does, so a scoring request skips them, unless
    middleware has been added. Then it reaches the same handler through the middleware.
    """

    def __init__(self, settings: Settings) -> None:
        service = Service(settings)
        super().__init__(
            title="fraudscore",
            summary="Scores transactions by their log2 likelihood ratio of fraud.",
            version=__version__,
            lifespan=lambda _: service.running(),
            redoc_url=None,
            redirect_slashes=False,
        )
        self.state.service, self.state.drift = service, health.DriftGauge(service)

        guard = None if service.access.is_open(access.SCORE) else service.access
        bare = partial(Endpoint, access=guard, bodies=service.bodies, count=service.metrics.request)
        # With a log, a group shares one commit, which is always worth waiting a turn for.
        submit = Batcher(partial(score.singles, service), always_wait=bool(service.log)).submit
        infer = bare("/v2/infer", partial(v2.infer, service))
        self._short_cuts = {
            "/score": bare("/score", lambda scope, body: submit(scope["query_string"], body)),
            "/score/batch": bare("/score/batch", partial(score.batch, service)),
            "/v2/models/fraudscore/infer": infer,
        }
        named = {f"{path}/infer": infer for path in v2.MODEL_PATHS}
        for path, endpoint in (self._short_cuts | named).items():
            self.router.routes.append(Route(path, endpoint, methods=["POST"]))
        for module in (health, v2, models, decisions, console):
            self.include_router(module.router)
        for kind in (HTTPException, RequestValidationError, FraudscoreError, OSError):
            self.add_exception_handler(kind, _answer_error)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.dispatch(scope, receive, send)

    def dispatch(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        """The same application with one coroutine fewer, for a server told that it is ASGI 3."""
        endpoint = self._short_cuts.get(scope.get("path", ""))
        if endpoint and scope.get("method") == "POST" and not self.user_middleware:
            return endpoint.__call__(scope, receive, send)
        return super().__call__(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        live = self.state.service.watcher.live
        return openapi.document(super().openapi(), live and live.model)


async def _answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        error = InvalidError(fault["loc"], f"{fault['loc'][-1]}: {fault['msg']}", fault["type"])
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    status, headers, body = error_reply(path, error)
    return Response(body, status, {name.decode(): value.decode() for name, value in headers})
