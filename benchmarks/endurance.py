"""Swapping models, and replacing workers, under load."""

import resource
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from benchmarks.bench import WORK, Bench, Table
from benchmarks.load import Figures, Load, encoded, objects
from benchmarks.soak_payments import PaymentsRig
from fraudscore.store.promotion import Store
from tests.support import ENSEMBLE, GAUSSIAN, Server, free_port, same, wait_for

SOAK_SECONDS, SOAK_PARTS = 170, 6  # For each of the two services.
MEMORY_CAP = 512 * 2**20
MEMORY_GROWTH = 1.05  # The most by which a soak's second half may exceed its first.

# A request that fails is not tried again, so that every failure shows.
NGINX = """
daemon off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; client_body_temp_path .; proxy_temp_path .; keepalive_requests 100000000;
    upstream service { server 127.0.0.1:%d; keepalive 64; keepalive_requests 100000000; }
    server {
        listen 127.0.0.1:%d;
        location / {
            proxy_pass http://service; proxy_next_upstream off;
            proxy_http_version 1.1; proxy_set_header Connection "";
        }
    }
}
"""


class Rig:
    """A service on a store with both kinds of model, and rows whose ids are their numbers."""

    def __init__(self, bench: Bench, directory: Path, workers: int) -> None:
        self.store, self._workers, self.swaps = Store(directory / "models"), workers, 0
        versions = [self.store.add(path.read_bytes()).version for path in (GAUSSIAN, ENSEMBLE)]
        self._models = {version: self.store.load(version) for version in versions}
        self._next = cycle(reversed(self._models))
        self._x = np.random.default_rng(0).choice(bench.cards.values, 500)
        self.bodies = encoded([row | {"id": i} for i, row in enumerate(objects(self._x))])
        first = objects(self._x)[0]
        self.bad_bodies = encoded([first | {"V1": value} for value in (np.nan, 1e300, None)])
        self.server = Server(directory, workers=workers)
        self.swap()  # A process's first ensemble takes longer, and is left out of the figures.
        self.swap()

    def load(self, connections: int, seconds: int) -> Load:
        return Load(self.server.port, "/score", self.bodies, connections, seconds, keep=True)

    def swap(self) -> tuple[str, float]:
        """Promote the other model, wait until every worker has it, and say which and when."""
        version, when = self.store.promote(next(self._next)).version, time.time()
        self.swaps += 1
        time.sleep(0.3)
        # From the log, because scraping /metrics would add load that a run without swaps lacks.
        wait_for(lambda: self.server.log.count("Now serving") == self._workers * self.swaps)
        return version, when

    def wrong(self, figures: Figures) -> int:
        """Different answers whose score is not the offline score of the version that they name."""
        offline = {version: model.log2_ratio(self._x) for version, model in self._models.items()}
        return sum(
            not same(a["log2_ratio"], offline[a["model_version"]][a["id"]]) for a in figures.answers
        )

    def findings(self, figures: Figures) -> dict[str, tuple[str, bool]]:
        """What a soak's answers show, and whether that is right."""
        wrong, answers = self.wrong(figures), len(figures.answers)
        return {"Wrong scores": (f"{wrong} of {answers:,} different ones", wrong == 0 < answers)}


@contextmanager
def _rig(bench: Bench, workers: int) -> Iterator[Rig]:
    with TemporaryDirectory(dir=WORK) as directory:
        rig = Rig(bench, Path(directory), workers)
        try:
            yield rig
        finally:
            rig.server.stop()


def _usage(server: Server) -> tuple[float, int, int]:
    """Resident megabytes, file descriptors and metric series."""
    processes, lines = server.processes(), server.get("/metrics").text.splitlines()
    return (
        sum(p.memory_info().rss for p in processes) / 1e6,
        sum(p.num_fds() for p in processes),
        sum(not line.startswith("#") for line in lines),
    )


def _series(values: list[float]) -> str:
    return " → ".join(f"{value:.0f}" for value in values)


def swaps(bench: Bench) -> list[Table]:
    calm, busy, lags, usage = [], [], [], []
    with _rig(bench, workers=2) as rig:
        for _ in range(5):
            rounds = []
            for _ in range(2):  # One for each kind of model.
                rounds.append(rig.load(32, 3).finish().p99)
                rig.swap()
            calm.append(np.mean(rounds))
            load = rig.load(32, 300)
            promotions = [rig.swap() for _ in range(100)]
            usage.append(_usage(rig.server))
            busy.append(load.stop())
            ends = [when for _, when in promotions[1:]] + [time.time()]
            for (version, when), end in zip(promotions, ends, strict=True):
                lags.append(
                    max(
                        (t - when for v, t in busy[-1].runs if v != version and when < t < end),
                        default=0,
                    )
                )
        wrong = sum(map(rig.wrong, busy))
    memory, descriptors, series = zip(*usage, strict=True)
    p99, calm_p99 = np.median([figures.p99 for figures in busy]), np.median(calm)
    lag = f"{np.median(lags):.2f} s, {max(lags):.2f} s"
    table = {
        "Swaps, requests": f"{len(lags)}, {sum(figures.requests for figures in busy):,}",
        "Failed requests, wrong scores": f"{sum(figures.failed for figures in busy)}, {wrong}",
        "From promotion to the last old answer: median, worst": lag,
        "p99 with swaps, and without": f"{p99:.1f} ms, {calm_p99:.1f} ms ({p99 / calm_p99:.2f}x)",
        "Resident MB of all processes, after each 100": _series(memory),
        "File descriptors": _series(descriptors),
        "Metric series": _series(series),
    }
    return [[["Measure", "Result"], *map(list, table.items())]]


def soak(bench: Bench) -> list[Table]:
    """Two services in turn, each with one worker. It raises if any finding is wrong."""
    with _rig(bench, workers=1) as rig:
        cards = _soak(rig, 256)
    with TemporaryDirectory(dir=WORK) as directory:
        payments = _soak(PaymentsRig(Path(directory)), 64)
    tables = [
        [[title, "Result"], *([name, text] for name, (text, _) in findings.items())]
        for title, findings in (("V1..V28", cards), ("Raw payments, history and trials", payments))
    ]
    if wrong := [name for each in (cards, payments) for name, (_, ok) in each.items() if not ok]:
        raise RuntimeError(f"the soak failed on {wrong}: {tables}")
    return tables


def _soak(rig: Rig | PaymentsRig, connections: int) -> dict[str, tuple[str, bool]]:
    """Good requests, bad ones and changes of model, all at once and under a cap on memory."""
    server, memory = rig.server, [0.0] * SOAK_PARTS
    with ExitStack() as stack:
        stack.callback(server.stop)
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        bad = [b"{", b"[" * 50_000, rig.bodies[0][:-40], *rig.bad_bodies]
        good, refused = (
            rig.load(connections, SOAK_SECONDS),
            Load(server.port, "/score", bad, 4, SOAK_SECONDS),
        )
        started = time.monotonic()
        while (part := int((time.monotonic() - started) / SOAK_SECONDS * SOAK_PARTS)) < SOAK_PARTS:
            rig.swap()
            if rig.swaps % 20 == 3:
                status = server.post("/score/batch", content=bytes(17 * 2**20)).status_code
                if status != 413:
                    raise RuntimeError(f"a body over the limit got {status}")
            memory[part] = max(memory[part], _usage(server)[0])
            time.sleep(0.5)
        figures, refusals = good.finish(), refused.finish()
        errors = sum(server.metric("requests_total", status=s) or 0 for s in ("500", "503"))
    tracebacks = server.log.count("Traceback")
    return {
        "Good requests, and those that failed": (
            f"{figures.requests:,}, {figures.failed}",
            figures.requests > 0 and figures.failed == 0,
        ),
        "Bad requests, and those refused": (
            f"{refusals.requests:,}, {refusals.failed:,}",
            refusals.requests == refusals.failed > 0 and errors == 0,
        ),
        "Changes of model, and tracebacks in the log": (
            f"{rig.swaps}, {tracebacks}",
            tracebacks == 0,
        ),
        # The first half is left for caches to fill.
        "Resident MB, the most in each sixth of the run": (
            _series(memory),
            max(memory) <= MEMORY_GROWTH * max(memory[: SOAK_PARTS // 2]),
        ),
    } | rig.findings(figures)


@contextmanager
def _nginx(upstream: int) -> Iterator[httpx.Client]:
    with TemporaryDirectory(dir=WORK) as directory:
        Path(directory, "nginx.conf").write_text(NGINX % (upstream, port := free_port()))
        with (
            subprocess.Popen(["nginx", "-p", directory, "-c", "nginx.conf"]) as nginx,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
        ):

            def answers() -> bool:
                with suppress(httpx.TransportError):
                    return client.get("/healthz").is_success
                return False

            try:
                wait_for(answers)
                yield client
            finally:
                nginx.terminate()


def proxy(bench: Bench) -> list[Table]:
    table = [["Through nginx", "Requests", "A second", "p99, ms", "Health checks", "Failed"]]
    checks: list[bool] = []

    def check_health(stopped_workers: int) -> None:
        """For a few seconds, and until that many workers have stopped."""
        enough = len(checks) + 150

        def done() -> bool:
            checks.append(client.get("/healthz").is_success)
            stopped = rig.server.log.count("Finished server process")
            return len(checks) >= enough and stopped == stopped_workers

        wait_for(done, 60)

    with _rig(bench, workers=2) as rig, _nginx(rig.server.port) as client:
        for name, restarts in (("Steady", 0), ("Every worker replaced three times", 3)):
            load, checks = Load(client.base_url.port, "/score", rig.bodies, 32, 120), []
            check_health(0)
            for n in range(1, restarts + 1):
                rig.server.process.send_signal(signal.SIGHUP)
                check_health(2 * n)
            figures = load.stop()
            numbers = f"{figures.requests:,}", f"{figures.rate:,.0f}", f"{figures.p99:.1f}"
            failed = figures.failed + checks.count(False)
            table.append([name, *numbers, str(len(checks)), str(failed)])
    return [table]
