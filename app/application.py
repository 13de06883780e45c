"""The FastAPI application, which puts the routes and the service together."""

from collections.abc import Awaitable
from functools import lru_cache, partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import Scope

from app.errors import InvalidError
from app.http.budget import Claims
from app.http.endpoint import Endpoint, match
from app.http.errors import CRASH, Reply, error_reply
from app.routes import console, decisions, health, models, openapi, pages, preview, score, v2
from app.runtime.batcher import Batcher
from app.service import Service
from app.settings import Settings
from fraudscore import FraudscoreError, __version__


class Application(FastAPI):
    """FastAPI, with the routes of one service."""

    def __init__(self, settings: Settings) -> None:
        service = Service(settings)
        super().__init__(
            title="fraudscore",
            summary="Scores transactions by their log2 likelihood ratio of fraud.",
            version=__version__,
            lifespan=lambda _: service.running(),
            docs_url=None,  # FastAPI's own page loads its files from another host.
            redoc_url=None,
            redirect_slashes=False,
        )
        self.state.service, self.state.gauges = service, health.log_gauges(service)
        self.singles = Batcher(partial(score.singles, service), CRASH)

        timeout, count = settings.body_timeout, service.metrics.request
        bare = partial(Endpoint, access=service.access, timeout=timeout, count=count)
        infer = bare("/v2/infer", partial(v2.infer, service))
        endpoints = {
            "/score": bare("/score", self._score),
            "/score/batch": bare("/score/batch", partial(score.batch, service)),
            **{f"{path}/infer": infer for path in v2.MODEL_PATHS},
        }
        scoring = [Route(path, endpoint, methods=["POST"]) for path, endpoint in endpoints.items()]
        self.router.routes += scoring
        self.find_endpoint = lru_cache(maxsize=64)(partial(match, scoring))
        for module in (health, v2, models, preview, decisions, console, pages):
            self.include_router(module.router)
        for kind in (HTTPException, RequestValidationError, FraudscoreError, OSError):
            self.add_exception_handler(kind, _answer_error)
        self.add_middleware(Claims, service.budget, timeout)

    def _score(self, scope: Scope, body: bytes) -> Awaitable[Reply]:
        return self.singles.result(scope["query_string"], body)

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
