"""The command `fraudscore serve`."""

import os
import signal
import sys
from contextlib import ExitStack

import click

from fraudscore.cli import options


@click.command()
@click.option(
    "--models", type=options.TEXT, help="A store or one artifact (./models, or pretrained)."
)
@click.option("--host", help="The address to listen on (127.0.0.1).")
@click.option("--port", type=int, help="The port (8000).")
@click.option("--workers", type=int, help="The number of processes (1).")
@options.threshold
@click.option("--review-threshold", type=options.FINITE, help="Review at this log2 ratio.")
@click.option("--database", type=options.TEXT, help=f"Log decisions to {options.DATABASE_URL}")
def serve(**given: object) -> None:
    """Serve a model over HTTP.

    Each option is also a variable, FRAUDSCORE_<OPTION>. The secrets are variables only:
    FRAUDSCORE_API_KEY, FRAUDSCORE_ADMIN_TOKEN and FRAUDSCORE_REVIEW_TOKEN.
    """
    # Workers are new processes, and read their settings from the environment.
    os.environ.update(
        {f"FRAUDSCORE_{k.upper()}": str(v) for k, v in given.items() if v is not None}
    )
    from tempfile import TemporaryDirectory

    import uvicorn

    from fraudscore.cli.worker import app

    settings = app.state.service.settings
    app.state.service.watcher.first_model(probe=False)  # With nothing to serve, stop here.
    # uvicorn raises the signal again once it has shut down, and that is no failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if settings.workers > 1:
            counts = TemporaryDirectory(prefix="fraudscore-metrics-", dir=settings.metrics_dir)
            os.environ["FRAUDSCORE_METRICS_DIR"] = stack.enter_context(counts)
        uvicorn.run(
            "fraudscore.cli.worker:app.dispatch",
            loop="fraudscore.cli.worker:Loop",
            interface="asgi3",
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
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
