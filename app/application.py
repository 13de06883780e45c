"""The FastAPI application."""

from collections.abc import Awaitable
from functools import partial
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from app.http import errors as problems
from app.http.endpoint import Endpoint
from app.routes import console, openapi
from app.routes import decisions as feedback
from app.routes import health as status
from app.routes import models as admin
from app.routes import v2 as inference_protocol
from app.routes.score import Scoring
from app.runtime.service import Service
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
        self.state.service, self.state.drift = service, status.DriftGauge(service)

        scoring = Scoring(service)
        infer = Endpoint(service, "/v2/infer", partial(inference_protocol.infer, service))
        self._short_cuts = {
            "/score": Endpoint(service, "/score", scoring.one),
            "/score/batch": Endpoint(service, "/score/batch", scoring.batch),
            f"/v2/models/{inference_protocol.NAME}/infer": infer,
        }
        named = {f"{path}/infer": infer for path in inference_protocol.MODEL_PATHS}
        for path, endpoint in (self._short_cuts | named).items():
            self.router.routes.append(Route(path, endpoint, methods=["POST"]))
        for module in (status, inference_protocol, admin, feedback, console):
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
        error = problems.InvalidError(
            fault["loc"], f"{fault['loc'][-1]}: {fault['msg']}", fault["type"]
        )
    error = problems.as_http(error)
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    status_code, body = problems.answer(path, error)
    return Response(msgspec.json.encode(body), status_code, error.headers, "application/json")
