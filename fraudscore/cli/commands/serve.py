"""fraudscore serve"""

import os
import signal
import sys
from argparse import Namespace
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp


def worker() -> ASGIApp:
    # Where SciPy is installed, numba imports it: 25 MB for linear algebra that no scorer uses.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
    from app.main import app

    return app.dispatch


def serve(arguments: Namespace) -> None:
    # Workers are new processes, and read their settings from the environment.
    for name, value in vars(arguments).items():
        if name != "run" and value is not None:
            os.environ[f"FRAUDSCORE_{name.upper()}"] = str(value)
    from app.main import app

    service = app.state.service
    settings = service.settings
    service.watcher.first_model(probe=False)  # With nothing to serve, stop here with the cause.
    # uvicorn raises the signal again once it has shut down, and that is no failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if settings.workers > 1:
            counts = TemporaryDirectory(prefix="fraudscore-metrics-", dir=settings.metrics_dir)
            os.environ["FRAUDSCORE_METRICS_DIR"] = stack.enter_context(counts)
        uvicorn.run(
            f"{__name__}:worker",
            factory=True,
            interface="asgi3",
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            loop="app.http.event_loop:Loop",
            http="httptools",
            ws="none",
            lifespan="on",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=75,  # A load balancer, at its usual 60 s, must close first.
            timeout_graceful_shutdown=20,
        )
