"""What one worker holds, and its life from start to stop."""

from __future__ import annotations

import asyncio
import gc
import logging
import sys
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from msgspec import UNSET
from starlette.exceptions import HTTPException

from app.codecs.answers import Scored
from app.http.access import Access
from app.http.bodies import Bodies
from app.runtime.live import Live
from app.runtime.metrics import FIRST_DECISION, Metrics
from app.runtime.watcher import Watcher
from app.settings import Settings

if TYPE_CHECKING:
    from app.runtime.log_writer import Recorder

T = TypeVar("T")

logger = logging.getLogger("fraudscore")


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.bodies = Bodies(settings.body_timeout)
        self.metrics = Metrics()
        self.watcher = Watcher(settings, self.metrics)
        self.recorder: Recorder | None = None
        if settings.database:
            # Imported here, so that a service without a log does not pay for SQLAlchemy.
            from app.runtime import log_writer as recorder
            from fraudscore.log.database import Database

            database = Database(settings.database.get_secret_value())
            self.recorder = recorder.Recorder(database, settings.database_wait, self.metrics)

    def live(self) -> Live:
        if (live := self.watcher.live) is None:
            raise HTTPException(503, "no model is loaded yet")
        return live

    async def record(self, parts: Sequence[Scored]) -> None:
        """Count the decisions. With a log, commit them together and note whether that was done."""
        for part in parts:
            for place, n in enumerate(np.bincount(part.decisions).tolist(), FIRST_DECISION):
                self.metrics.counts[place] += n
        if not (recorder := self.recorder) or not parts:
            return
        rows = []
        for part in parts:
            if part is not parts[0]:
                await asyncio.sleep(0)
            part.logged = False
            part.ids = [recorder.new_id() if key is UNSET or key == "" else key for key in part.ids]
            rows += part.log_rows(recorder.times(len(part.ids)))
        logged = await recorder.record(parts[0].live.model, rows)
        for part in parts:
            part.logged = logged

    async def query(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call `function(database, *arguments)` off the event loop."""
        if self.recorder is None:
            raise HTTPException(404, "the decision log is off; start the service with --database")
        return await self.recorder.query(function, *arguments)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self.settings.metrics_dir:
            self.metrics.share(self.settings.metrics_dir)
        stop = threading.Event()
        self.watcher.start(stop)
        if self.recorder:
            self.recorder.start()
        key, log = (
            "on" if setting else "off" for setting in (self.settings.api_key, self.recorder)
        )
        logger.info("API key %s, decision log %s", key, log)
        sweep = asyncio.create_task(self.bodies.sweep())
        # A full collection would otherwise walk every imported module, while requests wait.
        gc.freeze()
        # Requests in flight hold more objects than the default of 700, and none is garbage.
        gc.set_threshold(20_000)
        # Once it has freed a block this large, glibc keeps twice as much for reuse. Otherwise it
        # hands a batch's buffers back after each request, and faulting them in doubles the time.
        bytes(8 * 2**20)
        # The loop gets the interpreter back from a thread that loads a model after this long.
        sys.setswitchinterval(0.0005)
        try:
            yield
        finally:
            stop.set()
            sweep.cancel()
            if self.recorder:
                self.recorder.stop()
