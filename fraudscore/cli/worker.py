"""What uvicorn imports in each process of `fraudscore serve`: the application and its protocol."""

import multiprocessing
import os
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fraudscore.cli import tuning

tuning.before_imports()

from app.http.connection import Limits  # noqa: E402
from app.http.protocol import Protocol  # noqa: E402
from app.main import app  # noqa: E402

__all__ = ["app", "protocol"]

_service = app.state.service
protocol = partial(
    Protocol,
    Limits(
        _service.budget,
        _service.settings.body_timeout,
        _service.settings.keep_alive,
        _service.metrics.dropped,
    ),
    app.singles.submit,
    app.find_endpoint,
    _service.metrics.request,
    _service.access.scoring_header(),
)


def _stop_with(parent: multiprocessing.process.BaseProcess) -> None:
    """A worker whose parent was killed would otherwise keep the port for ever."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


@asynccontextmanager
async def _lifespan(_: object) -> AsyncIterator[None]:
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_with, args=[parent], name="parent", daemon=True).start()
    async with _service.running():
        tuning.after_start()
        yield


app.router.lifespan_context = _lifespan
