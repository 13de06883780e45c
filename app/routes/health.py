"""The routes that say how the service is: health, the live model and metrics."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from app.http import access
from app.routes.dependencies import TheService, as_json, needs
from app.service import Service
from fraudscore.errors import DatabaseError
from fraudscore.inputs.names import SETTLED_DAYS
from fraudscore.records import Description
from fraudscore.store.pointer import Trial

router = APIRouter(tags=["Status"])


class LiveModel(Description, frozen=True):
    """The live model, with the thresholds in force and any failure to load its successor."""

    threshold_source: Literal["setting", "artifact"]
    review_threshold_source: Literal["setting", "artifact"]
    load_error: str | None


class LogGauge:
    """A measurement of the log for /metrics, which must answer even while the database hangs.

    A scrape starts a measurement and waits up to a second for it. If it takes longer, the scrape
    gets the previous measurement of the same version and trial.
    """

    FRESH_SECONDS = 5
    REST = 20  # A slow measurement is followed by a rest that is this many times as long.

    def __init__(self, service: Service, measure: Callable[..., Any]) -> None:
        self._service, self._function = service, measure
        self._measuring: asyncio.Future[None] | None = None
        self._started = self._due = 0.0
        self._subject: object = None
        self._last: Any = None

    async def read(self, *subject: Any) -> Any:
        if self._service.log is None:
            return None
        if subject != self._subject:
            self._subject, self._last, self._due = subject, None, 0
        if self._measuring is None or (self._measuring.done() and time.monotonic() > self._due):
            self._started = time.monotonic()
            self._measuring = asyncio.ensure_future(self._measure(subject))
        await asyncio.wait([self._measuring], timeout=max(self._started + 1 - time.monotonic(), 0))
        return self._last

    async def _measure(self, subject: tuple[Any, ...]) -> None:
        rest = 0.0
        with suppress(DatabaseError):
            found = await self._service.query(self._function, *subject)
            if subject != self._subject:
                return
            self._last, rest = found, self.REST * (time.monotonic() - self._started)
        self._due = self._started + max(self.FRESH_SECONDS, rest)


def log_gauges(service: Service) -> tuple[LogGauge, LogGauge]:
    return LogGauge(service, _drift), LogGauge(service, _trial)


def _drift(database: Any, version: str) -> dict[str, Any]:
    from fraudscore.log.drift import measure_drift
    from fraudscore.log.reading import Window

    return measure_drift(database, Window.between(None, None, version))


def _trial(database: Any, version: str, trial: Trial) -> object:
    from fraudscore.log.comparing.trial import measure_trial
    from fraudscore.log.reading import Window

    return measure_trial(database, Window.between(None, None), SETTLED_DAYS, version, trial)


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
    live, (of_drift, of_trial) = service.watcher.live, request.app.state.gauges
    model = live.model if live else None
    drift, trial = await of_drift.read(model.version) if model else None, []
    if live and live.trial:
        from app.runtime.judging.trial_gauges import trial_gauges

        trial = [*trial_gauges(live.trial, await of_trial.read(*live.versions))]
    text = service.metrics.exposition(model, service.watcher.load_error, drift, trial)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
