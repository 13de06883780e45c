"""Routes that say how the service is."""

import asyncio
import time
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from app.http import access
from app.routes.dependencies import TheService, needs
from app.runtime.service import Service
from fraudscore.errors import DatabaseError

router = APIRouter(tags=["Status"])


class LiveModel(BaseModel):
    version: str
    kind: Literal["gaussian", "ensemble"]
    features: list[str]
    threshold: float
    threshold_source: Literal["setting", "artifact"]
    review_threshold: float
    review_threshold_source: Literal["setting", "artifact"]
    method: dict[str, Any]
    validation: dict[str, Any]
    accepts_blanks: bool
    derived_from: str | None
    pretrained: bool
    credit: str | None
    load_error: str | None


class DriftGauge:
    """Drift of the live model for /metrics, which must answer even while the database hangs."""

    FRESH_SECONDS = 5

    def __init__(self, service: Service) -> None:
        self._service = service
        self._measuring: asyncio.Future[dict[str, Any] | None] | None = None
        self._started = 0.0

    async def read(self) -> dict[str, Any] | None:
        if self._service.recorder is None:
            return None
        stale = time.monotonic() > self._started + self.FRESH_SECONDS
        if self._measuring is None or (self._measuring.done() and stale):
            self._measuring = asyncio.ensure_future(self._measure())
            self._started = time.monotonic()
        await asyncio.wait([self._measuring], timeout=max(self._started + 1 - time.monotonic(), 0))
        return self._measuring.result() if self._measuring.done() else None

    async def _measure(self) -> dict[str, Any] | None:
        from fraudscore.log.monitor import measure_drift
        from fraudscore.log.reading import Window

        if (live := self._service.watcher.live) is None:
            return None
        try:
            return await self._service.query(
                measure_drift, Window(0, time.time_ns(), live.model.version)
            )
        except DatabaseError:
            return None


@router.get("/healthz")
async def liveness() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(service: TheService) -> dict[str, str]:
    """Ready once a model is loaded, whatever happens to later swaps or to the database."""
    service.live()
    return {"status": "ready"}


@router.get("/model", dependencies=needs(access.READ_MODEL))
async def live_model(service: TheService) -> LiveModel:
    return LiveModel(**service.live().describe(), load_error=service.watcher.load_error)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def prometheus_metrics(service: TheService, request: Request) -> Response:
    drift, watcher = await request.app.state.drift.read(), service.watcher
    text = service.metrics.exposition(
        watcher.live.model if watcher.live else None, watcher.load_error, drift
    )
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
