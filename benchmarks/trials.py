"""What a trial and a preview cost, and whether a trial's share is stable."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.bench import WORK, Bench, Table, alternate, ratio, seconds
from benchmarks.load import Figures, Load, encoded, objects
from fraudscore.store import locations
from tests.postgres import Postgres
from tests.support import ADMIN, ENSEMBLE, GAUSSIAN, Server, wait_for

ROWS, SHARE = 100_000, 0.05


@contextmanager
def _server(directory: Path, **settings: object) -> Iterator[Server]:
    server = Server(directory, admin_token="admin-secret", database_wait=30, **settings)
    os.sched_setaffinity(server.process.pid, {0})
    try:
        yield server
    finally:
        server.stop()


def trials(bench: Bench) -> list[Table]:
    """The pretrained Gaussian is live, and the pretrained ensemble is tried."""
    payments = [row | {"id": f"p{i}"} for i, row in enumerate(objects(bench.cards.values[:ROWS]))]
    batches = encoded([payments[i : i + 10_000] for i in range(0, ROWS, 10_000)])
    singles = encoded(objects(bench.cards.values[:500]))
    cost = [["Log", "Requests a second", "With a trial", "Ratio", "Different answers", "Failed"]]
    shares = [["Log", "Decided by a trial of 5%", "Other version on a retry", "On another replica"]]
    previews = [["Log", "Preview, s", "Under load, s", "`/score` p99 alone, and beside it, ms"]]
    postgres = Postgres()
    try:
        for name, url in (("SQLite", "sqlite:///log.db"), ("PostgreSQL", postgres.new_database())):
            with TemporaryDirectory(dir=WORK) as folder:
                store = locations.open_store(f"{folder}/models")
                _, tried = (store.add(path.read_bytes()).version for path in (GAUSSIAN, ENSEMBLE))
                with _server(Path(folder), database=url) as server:
                    shares.append([name, *_share(server, Path(folder), tried, batches)])
                    previews.append([name, *_preview(server, tried, singles)])
                    cost.append([name, *_cost(server, tried, singles, encoded(payments[:500]))])
    finally:
        postgres.remove()
    return [cost, shares, previews]


def _try(server: Server, version: str | None, share: float = 0) -> None:
    if version:
        server.post(f"/models/{version}/trial?share={share}", headers=ADMIN).raise_for_status()
    elif server.metric("trial_share") is not None:
        server.client.delete("/models/trial", headers=ADMIN).raise_for_status()


def _share(server: Server, folder: Path, tried: str, batches: list[bytes]) -> list[str]:
    def drawn(replica: Server, query: str = "") -> np.ndarray:
        replies = (replica.post(f"/score/batch{query}", content=body).json() for body in batches)
        return np.array([answer["model_version"] == tried for each in replies for answer in each])

    _try(server, tried, SHARE)
    first, again = drawn(server), drawn(server, "?dry_run=true")
    with _server(folder) as replica:
        wait_for(lambda: replica.metric("trial_share"))
        other = drawn(replica)
    _try(server, None)
    error = 1.96 * np.sqrt(SHARE * (1 - SHARE) / ROWS)
    share = f"{first.mean():.2%} of {ROWS:,} (chance allows ±{error:.2%})"
    return [share, str((first != again).sum()), str((first != other).sum())]


def _preview(server: Server, tried: str, singles: list[bytes]) -> list[str]:
    def preview() -> None:
        if server.get(f"/models/{tried}/preview", headers=ADMIN).json()["payments"] != ROWS:
            raise RuntimeError("the preview did not read every payment")

    idle = np.median([seconds(preview) for _ in range(3)])
    alone = Load(server.port, "/score?dry_run=true", singles, 4, 1).finish()
    load = Load(server.port, "/score?dry_run=true", singles, 4, 20)
    time.sleep(0.1)
    busy = seconds(preview)
    return [f"{idle:.2f}", f"{busy:.2f}", f"{alone.p99:.1f}, {load.stop().p99:.1f}"]


def _cost(server: Server, tried: str, singles: list[bytes], named: list[bytes]) -> list[str]:
    def load(version: str | None, bodies: list[bytes] = singles, keep: bool = False) -> Figures:
        _try(server, version)
        return Load(server.port, "/score", bodies, 32, 1 if keep else 2, keep=keep).finish()

    runs = alternate({"without": partial(load, None), "with": partial(load, tried)}, 3)
    without, beside = ([figures.rate for figures in each] for each in runs.values())
    kept = [load(version, named, True) for version in (None, tried)]
    # The last digits of a score depend on how many rows are scored together.
    expected = {answer["id"]: answer for answer in kept[0].answers}
    different = sum(not _is_same(answer, expected[answer["id"]]) for answer in kept[1].answers)
    failed = sum(figures.failed for each in (*runs.values(), kept) for figures in each)
    rates = (f"{np.median(each):,.0f}" for each in (without, beside))
    return [*rates, ratio(beside, without), f"{different} in {kept[1].requests:,}", str(failed)]


def _is_same(found: dict, expected: dict) -> bool:
    return found.keys() == expected.keys() and all(
        np.isclose(value, expected[name], 1e-9, 1e-9)
        if isinstance(value, float)
        else value == expected[name]
        for name, value in found.items()
    )
