"""The service: the parts that one worker process holds, and starting and stopping them."""

import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from app.errors import NotFoundError, NotReadyError
from app.http.access import Access
from app.http.budget import Budget
from app.runtime.live import Live
from app.runtime.metrics import Metrics
from app.runtime.pipeline import Pipeline
from app.runtime.watcher import Watcher
from app.settings import Settings
from fraudscore.errors import DatabaseError, RefusedError
from fraudscore.inputs.conversion import missing_keys
from fraudscore.model import Model

if TYPE_CHECKING:
    from app.runtime.log_writer import LogWriter

logger = logging.getLogger("fraudscore")


class Service:
    """The parts of one worker, which every route is given."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.budget = Budget(settings.request_memory * 2**20)
        self.metrics = Metrics()
        self.watcher = Watcher(settings, self.metrics, self.check_history)
        self.log: LogWriter | None = None
        if settings.database:
            # Imported here, so that a service without a log does not pay for SQLAlchemy.
            from app.runtime import log_writer

            url = settings.database.get_secret_value()
            self.log = log_writer.LogWriter(url, settings.database_wait, self.metrics)
        self.pipeline = Pipeline(self.metrics, self.log)

    def live(self) -> Live:
        if (live := self.watcher.live) is None:
            raise NotReadyError("no model is loaded yet")
        return live

    def check_history(self, model: Model) -> None:
        """Refuse a model whose history this service does not have. It may wait for the database."""
        if not model.inputs.roles.keys:
            return
        if self.log is None:
            raise RefusedError(
                f"{model.version} reads a history, which is kept in a database; run `fraudscore "
                f"history load {model.version} PAST_PAYMENTS --models STORE --database URL`, "
                "and serve with that --database"
            )
        if (live := self.watcher.live) and not missing_keys(live.model.inputs, model.inputs):
            return
        from app.runtime.judging.history import check_loaded

        try:
            check_loaded(self.log.database, model)
        except DatabaseError:
            if live:  # Refuse a swap, but let a service start while its database is down.
                raise

    async def query[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Call `function(database, *arguments)` off the event loop."""
        if self.log is None:
            raise NotFoundError("the decision log is off; start the service with --database")
        return await self.log.query(function, *arguments)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self.settings.metrics_dir:
            self.metrics.share(self.settings.metrics_dir)
        stop = threading.Event()
        self.watcher.start(stop)
        if self.log:
            self.log.start()
        key, log = ("on" if setting else "off" for setting in (self.settings.api_key, self.log))
        logger.info("API key %s, decision log %s", key, log)
        try:
            yield
        finally:
            stop.set()
            if self.log:
                self.log.stop()
