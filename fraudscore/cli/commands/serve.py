"""`fraudscore serve`: runs the service under uvicorn, in one process or several."""

import os
import signal
import sys

import click

from fraudscore.cli import options
from fraudscore.errors import FraudscoreError


@click.command()
@click.option(
    "--models", type=options.TEXT, help="A store, s3://BUCKET/PREFIX or one artifact (./models)."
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

    from uvicorn import Config, Server
    from uvicorn.config import STARTUP_FAILURE

    from fraudscore.cli.supervisor import Supervisor
    from fraudscore.cli.worker import app

    settings = app.state.service.settings
    app.state.service.watcher.first_model(probe=False)  # With nothing to serve, stop here.
    config = Config(
        "fraudscore.cli.worker:app",
        http="fraudscore.cli.worker:protocol",
        loop="uvloop",
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        ws="none",
        lifespan="on",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_graceful_shutdown=20,
        timeout_worker_healthcheck=30,  # Also a new worker's time to start, under full load.
    )
    # uvloop accepts one connection from each socket in a turn of its loop, and under load a turn
    # is long. Eight copies of the socket let it accept eight.
    listener = config.bind_socket()
    sockets = [listener, *(listener.dup() for _ in range(7))]
    if settings.workers == 1:
        # uvicorn raises the signal again once it has shut down, and that is no failure.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(0))
        Server(config).run(sockets)
        return
    with TemporaryDirectory(prefix="fraudscore-", dir=settings.metrics_dir) as shared:
        os.environ.update(FRAUDSCORE_METRICS_DIR=shared, FRAUDSCORE_HANDOVER=f"{shared}/handover")
        supervisor = Supervisor(config, sockets)
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise FraudscoreError("a worker could not start; its error is above")
