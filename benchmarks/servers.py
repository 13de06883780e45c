"""Our server and the peers', each pinned to core 0."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks.bench import PEERS, WORK, Bench, peer
from benchmarks.load import Figures, Load, encoded, objects
from tests.support import BIN, ENSEMBLE, GAUSSIAN, ROOT, environment, free_port

INFER = "/v2/models/fraudscore/infer"
KEY = "3b1f9c0d7e5a4f68b2c1d0e9f8a7b6c5"
TEN_HEADERS = {  # With Host, Content-Type and Content-Length.
    "Authorization": f"Bearer {KEY}",
    "Accept": "application/json",
    "Accept-Encoding": "gzip, deflate",
    "User-Agent": "payments-gateway/4.2 python-httpx/0.28.1",
    "X-Request-Id": "0b9d5c1e-7a43-4f2b-9c58-6e1d2f3a4b5c",
    "X-Forwarded-For": "192.0.2.17",
    "Traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
}
_FOR_EVERY_SERVER = {
    "MODEL": str(GAUSSIAN),
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": f"{ROOT}:{PEERS}",
}


def tensor(x: np.ndarray) -> dict[str, Any]:
    return {
        "inputs": [{"name": "x", "datatype": "FP64", "shape": x.shape, "data": x.ravel().tolist()}]
    }


@dataclass
class Recipe:
    command: Sequence[Any]
    port: int
    path: str = "/score"
    requests: Callable[[np.ndarray], list[Any]] = objects  # One request for each row.
    variables: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)


def ours(model: Any = GAUSSIAN, *options: str) -> Recipe:
    port = free_port()
    return Recipe([BIN / "fraudscore", "serve", "--models", model, "--port", port, *options], port)


def logging_ours() -> Recipe:
    for path in WORK.glob("requests.db*"):
        path.unlink()
    return ours(GAUSSIAN, "--database", f"sqlite:///{WORK}/requests.db")


def with_key() -> Recipe:
    return replace(ours(), variables={"FRAUDSCORE_API_KEY": KEY}, headers=TEN_HEADERS)


def fastapi(module: str = "fastapi_server") -> Recipe:
    port = free_port()
    quiet = ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header"]
    return Recipe([peer("fastapi", "uvicorn"), f"{module}:app", "--port", port, *quiet], port)


def mosec(batch: int) -> Recipe:
    port = free_port()
    options = ["--address", "127.0.0.1", "--port", port, "--log-level", "error"]
    command = [peer("mosec"), PEERS / "mosec_server.py", *options]
    return Recipe(command, port, "/inference", variables={"BATCH": str(batch)})


def mlserver() -> Recipe:
    """Adaptive batching stays off: merging and splitting requests costs more than it saves here."""
    port, folder = free_port(), WORK / "mlserver-model"
    folder.mkdir(exist_ok=True)
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": free_port(),
        "parallel_workers": 0,
    }
    settings |= {
        "debug": False,
        "metrics_endpoint": None,
        "gzip_enabled": False,
        "metrics_dir": str(folder),
    }
    model = {
        "name": "fraudscore",
        "implementation": "mlserver_server.Scorer",
        "parameters": {"uri": str(GAUSSIAN)},
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    return Recipe(
        [peer("mlserver", "mlserver"), "start", folder],
        port,
        INFER,
        lambda x: [tensor(row[None]) for row in x],
    )


RECIPES: dict[str, Callable[[], Recipe]] = {
    "fraudscore": ours,
    "fraudscore, ensemble": lambda: ours(ENSEMBLE),
    "fraudscore, SQLite log": logging_ours,
    "fraudscore, key and ten headers": with_key,
    "Mosec, batches of 32": lambda: mosec(32),
    "Mosec, batches of 256": lambda: mosec(256),
    "Mosec, no batches": lambda: mosec(1),
    "FastAPI": fastapi,
    "MLServer": mlserver,
}


class Running:
    """A server that has answered one request. It is stopped, not idle, between measurements."""

    def __init__(self, name: str, bench: Bench) -> None:
        self.recipe = recipe = RECIPES[name]()
        rows = np.random.default_rng(0).choice(bench.cards.values, 2000)
        self.bodies = encoded(recipe.requests(rows))
        variables = environment() | _FOR_EVERY_SERVER | recipe.variables
        with httpx.Client(trust_env=False) as client, (WORK / f"{name}.log").open("w") as log:
            started = time.perf_counter()
            command = ["taskset", "-c", "0", *map(str, recipe.command)]
            self._process = psutil.Popen(
                command, cwd=PEERS, env=variables, stdout=log, stderr=subprocess.STDOUT
            )
            while not self._answers(client):
                if self._process.poll() is not None or time.perf_counter() > started + 120:
                    self.close()
                    raise RuntimeError(f"{name} did not start; see {log.name}")
                time.sleep(0.01)
        self.startup = time.perf_counter() - started
        self._each("suspend")

    def _answers(self, client: httpx.Client) -> bool:
        url = f"http://127.0.0.1:{self.recipe.port}{self.recipe.path}"
        with suppress(httpx.TransportError):
            headers = {"Content-Type": "application/json"} | self.recipe.headers
            return client.post(url, content=self.bodies[0], headers=headers).is_success
        return False

    def _each(self, method: str) -> list[Any]:
        results = []
        with suppress(psutil.NoSuchProcess):
            for process in [self._process, *self._process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    results.append(getattr(process, method)())
        return results

    @property
    def megabytes(self) -> float:
        return sum(memory.rss for memory in self._each("memory_info")) / 1e6

    @contextmanager
    def awake(self) -> Iterator[None]:
        self._each("resume")
        try:
            yield
            time.sleep(0.3)  # To finish what wrk left in flight.
        finally:
            self._each("suspend")

    def measure(
        self,
        connections: int,
        seconds: int,
        path: str = "",
        bodies: Sequence[bytes] = (),
        **options: Any,
    ) -> Figures:
        with self.awake():
            load = Load(
                self.recipe.port,
                path or self.recipe.path,
                bodies or self.bodies,
                connections,
                seconds,
                **{"headers": self.recipe.headers} | options,
            )
            figures = load.finish()
        if figures.failed:
            raise RuntimeError(f"{figures.failed} requests failed: {self.recipe.command}")
        return figures

    def close(self) -> None:
        self._each("kill")
        self._process.wait()
