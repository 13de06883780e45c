"""The routes that say how the service is: health, the live model and metrics."""

import asyncio
import time
from contextlib import suppress
from typing import Any, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from app.errors import NotReadyError
from app.http import access
from app.routes.dependencies import TheService, as_json, needs
from app.service import Service
from fraudscore.errors import DatabaseError
from fraudscore.records import Description

router = APIRouter(tags=["Status"])


class LiveModel(Description, frozen=True):
    """The live model, with the thresholds in force and any failure to load its successor."""

    threshold_source: Literal["setting", "artifact"]
    review_threshold_source: Literal["setting", "artifact"]
    load_error: str | None


class DriftGauge:
    """Drift of the live model for /metrics, which must answer even while the database hangs.

    A scrape starts a measurement. If that is slow, it gives the last one that finished.
    """

    FRESH_SECONDS = 5

    def __init__(self, service: Service) -> None:
        self._service = service
        self._measuring: asyncio.Future[None] | None = None
        self._started = 0.0
        self._last: dict[str, Any] | None = None

    async def read(self) -> dict[str, Any] | None:
        if self._service.log is None:
            return None
        stale = time.monotonic() > self._started + self.FRESH_SECONDS
        if self._measuring is None or (self._measuring.done() and stale):
            self._measuring = asyncio.ensure_future(self._measure())
            self._started = time.monotonic()
        await asyncio.wait([self._measuring], timeout=max(self._started + 1 - time.monotonic(), 0))
        live, last = self._service.watcher.live, self._last
        return last if live and last and last["version"] == live.model.version else None

    async def _measure(self) -> None:
        from fraudscore.log.drift import measure_drift
        from fraudscore.log.reading import Window

        with suppress(DatabaseError, NotReadyError):
            window = Window.between(None, None, self._service.live().model.version)
            self._last = await self._service.query(measure_drift, window)


@router.get("/healthz")
async def liveness() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(service: TheService) -> dict[str, str]:
    """Ready once a model is loaded, whatever happens to later swaps or to the database."""
    service.live()
    return {"status": "ready"}


@router.get("/model", dependencies=needs(access.READ_MODEL))
async def live_model(service: TheService) -> Response:
    overrides = service.settings.overrides
    fields: dict[str, Any] = msgspec.structs.asdict(service.live().model.describe()) | overrides
    for name in ("threshold", "review_threshold"):
        fields[f"{name}_source"] = "setting" if name in overrides else "artifact"
    return as_json(LiveModel(**fields, load_error=service.watcher.load_error))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def prometheus_metrics(service: TheService, request: Request) -> Response:
    drift, watcher = await request.app.state.drift.read(), service.watcher
    text = service.metrics.exposition(
        watcher.live.model if watcher.live else None, watcher.load_error, drift
    )
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
