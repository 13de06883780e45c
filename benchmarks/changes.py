"""Trials, promotions and rollbacks under load, each of a new artifact, on both kinds of store."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

import fraudscore
from benchmarks.bench import WORK, Bench, Table
from benchmarks.load import Figures, Load, encoded, objects
from fraudscore import artifact
from fraudscore.store.promotion import Store
from tests.bucket import S3
from tests.support import ENSEMBLE, GAUSSIAN, Server, same, wait_for

WORKERS, ROUNDS = 2, 5
# The rollbacks come first, so that each goes to a version that the workers have never loaded.
ACTIONS = (["trial", "share", "rollback"] * 83 + ["trial", "share", "promote"] * 84)[:500]


class Run:
    """A service whose store is changed, and what each version may have answered, and until when."""

    def __init__(self, store: Store, directory: Path, x: np.ndarray) -> None:
        self._store, self._x = store, x
        self._offline: dict[str, np.ndarray] = {}
        self._new = iter([*self._versions(len(ACTIONS) + 2)])
        self._deciders: set[str] = set()
        self.ended: dict[str, float] = {}  # When each version lost its right to decide.
        for _ in range(ACTIONS.count("rollback") + 2):
            store.promote(next(self._new))
        self.server = Server(directory, workers=WORKERS, models=store.location)
        self.change("rollback")  # A process's first ensemble takes longer, and is left out.

    def _versions(self, number: int) -> Iterator[str]:
        """Every fifth is an ensemble. No two give the same score."""
        gaussian, ensemble = map(fraudscore.load, (GAUSSIAN, ENSEMBLE))
        for i in range(number):
            if i % 5 == ACTIONS.count("rollback") % 5:
                trees = replace(
                    ensemble.trees, affine=ensemble.trees.affine + np.array([0, i / 100])
                )
                model = replace(ensemble, trees=trees)
            else:
                shifted = replace(gaussian.gaussian, base=gaussian.gaussian.base + i / 100)
                model = replace(gaussian, gaussian=shifted)
            version = self._store.add(artifact.encode(model)).version
            self._offline[version] = model.log2_ratio(self._x)
            yield version

    def change(self, action: str) -> None:
        """Make one change, and wait until every worker has it."""
        started, said = time.time(), len(self.server.log)
        if action in ("trial", "share"):
            entry = self._store.start_trial(next(self._new), 0.3 * (action == "share"))
        elif action == "promote":
            entry = self._store.promote(next(self._new))
        else:
            entry = self._store.rollback()
        pointer = self._store.pointer()
        deciders = {pointer.live} | ({entry.version} if action == "share" else set())
        self.ended |= dict.fromkeys(self._deciders - deciders, started)
        self._deciders = deciders
        line = f"{'Now serving' if entry.live else 'Trying'} {entry.version}"
        wait_for(lambda: self.server.log[said:].count(line) == WORKERS)
        time.sleep(0.02)

    def wrong(self, figures: Figures) -> int:
        """Answers from a version that was never to decide, or not with that version's score."""
        allowed = self._deciders | self.ended.keys()
        return sum(
            (version := answer["model_version"]) not in allowed
            or not same(answer["log2_ratio"], self._offline[version][answer["id"]])
            for answer in figures.answers
        )


def _measure(bench: Bench, location: str, directory: Path) -> dict[str, str]:
    x = np.random.default_rng(0).choice(bench.cards.values, 50)
    bodies = encoded([row | {"id": i} for i, row in enumerate(objects(x))])
    run, rounds, memory = Run(Store(location), directory, x), [], []
    try:
        for actions in np.array_split(ACTIONS, ROUNDS):
            load = Load(run.server.port, "/score", bodies, 32, 300, keep=True)
            try:
                for action in actions:
                    run.change(action)
            finally:
                rounds.append(load.stop())
            memory.append(sum(p.memory_info().rss for p in run.server.processes()) / 1e6)
    finally:
        run.server.stop()
    last = {version: when for figures in rounds for version, when in figures.runs}
    lags = [max(last[version] - when, 0) for version, when in run.ended.items() if version in last]
    answered = {answer["model_version"] for figures in rounds for answer in figures.answers}
    failed, wrong = sum(f.failed for f in rounds), sum(map(run.wrong, rounds))
    return {
        "Changes, requests": f"{len(ACTIONS)}, {sum(f.requests for f in rounds):,}",
        "Versions that gave answers": str(len(answered)),
        "Failed requests, wrong answers": f"{failed}, {wrong}",
        "From a change to the last old answer: median, worst": (
            f"{np.median(lags):.2f} s, {max(lags):.2f} s"
        ),
        "Resident MB of all processes, after each 100": " → ".join(f"{mb:.0f}" for mb in memory),
    }


def changes(bench: Bench) -> list[Table]:
    with TemporaryDirectory(dir=WORK) as directory:
        local = _measure(bench, f"{directory}/models", Path(directory))
    with TemporaryDirectory() as directory:
        s3 = S3(Path(directory))
        others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        try:
            with mock.patch.dict(os.environ, others | s3.variables, clear=True):
                remote = _measure(bench, s3.new_store(), Path(directory))
        finally:
            s3.stop()
    return [[["Measure", "Directory", "Bucket"], *([m, local[m], remote[m]] for m in local)]]
