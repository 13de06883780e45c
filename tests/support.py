"""Made-up data, and the product's own processes."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil
from prometheus_client.parser import text_string_to_metric_families

from fraudscore import artifact
from fraudscore.inputs.dataset import Dataset
from fraudscore.inputs.description import Inputs
from fraudscore.scorers.trees import Trees
from fraudscore.store.promotion import Store
from training import pipeline
from training.options import Options

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "examples/sample.csv"
FRAUD = json.loads((ROOT / "examples/fraud.json").read_text())
LEGITIMATE = json.loads((ROOT / "examples/legitimate.json").read_text())
GAUSSIAN = next(ROOT.glob("models/gaussian-*.pretrained.safetensors"))
ENSEMBLE = next(ROOT.glob("models/ensemble-*.pretrained.safetensors"))
FORMATS = ROOT / "tests/formats"
BIN = Path(sys.executable).parent
ADMIN = {"Authorization": "Bearer admin-secret"}


def environment(**settings):
    clean = {k: v for k, v in os.environ.items() if not k.startswith("FRAUDSCORE_")}
    return clean | {f"FRAUDSCORE_{name.upper()}": str(value) for name, value in settings.items()}


def table(names, x, y):
    return Dataset(Inputs.numbers(names), x, y)


def made_up(rows=2000, frauds=100, d=4, seed=0):
    """Two normal classes, in random order. The columns are named a, b, c..."""
    random = np.random.default_rng(seed)
    y = random.permutation(rows) < frauds
    x = random.normal(size=(rows, d))
    x[y] = x[y] * 1.5 + 2
    x += 0.3 * np.roll(x, 1, axis=1)
    return table(tuple(chr(97 + j) if d < 27 else f"f{j}" for j in range(d)), x, y)


def as_frame(data):
    return pl.DataFrame(data.values, list(data.inputs.names)).with_columns(Class=data.y.astype(int))


def trained(data, fill_blanks=False, **options):
    if fill_blanks:
        data = replace(data, inputs=Inputs.numbers(data.inputs.names, data.values[0]))
    return artifact.decode(artifact.encode(pipeline.train(data, Options(**options)).model))


def chains(leaves, d, size):
    """About `size` bytes of trees. Each is one long chain, and no two splits share a threshold."""
    random, nodes = np.random.default_rng(0), 2 * leaves - 1
    node = np.arange(size // (28 * nodes + 4) * nodes)
    splits = (node % nodes % 2 == 0) & (node % nodes < nodes - 1)
    feature = np.where(splits, random.integers(d, size=len(node)), -1)
    threshold, value = random.normal(size=(2, len(node)))
    return Trees(node[::nodes], feature, threshold, node + 1, node + 2, value, np.array([1.5, -2]))


def sample():
    frame = pl.read_csv(SAMPLE)
    features = tuple(f"V{i}" for i in range(1, 29))
    return table(
        features, frame.select(features).to_numpy(order="c"), frame["Class"].to_numpy() == 1
    )


def same(found, expected):
    """Within the tolerance that the product promises."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    return bool((np.abs(found - expected) <= 1e-9 * np.maximum(1, np.abs(expected))).all())


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} seconds"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class LocalStore(Store):
    """A store in a directory, with the paths of its files, for tests that damage them."""

    def __init__(self, directory):
        super().__init__(directory)
        self.directory, self.pointer_path = Path(directory), Path(str(self.pointer_file))

    def path(self, version):
        return self.directory / self.artifacts.name(version)


def watcher_on(store, **settings):
    """A service's watcher, in this process. It looks at the store only when `check` is called."""
    from app.service import Service
    from app.settings import Settings

    watcher, stop = Service(Settings(models=store.location, **settings)).watcher, threading.Event()
    stop.set()
    watcher.start(stop)
    return watcher


class Server:
    def __init__(self, directory, *options, command=(BIN / "fraudscore", "serve"), **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._log = directory / f"server-{self.port}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--port", str(self.port), *map(str, options)],
                cwd=directory,
                env=environment(**settings),
                stdout=log,
                stderr=log,
            )
        self.client = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        self.get, self.post = self.client.get, self.client.post
        workers = int(settings.get("workers", 1))

        def ready():
            assert self.process.poll() is None, self.log
            try:
                started = self.log.count("startup complete") == workers
                return started and self.get("/readyz").is_success
            except httpx.TransportError:
                return False

        try:
            wait_for(ready, 90)
        except BaseException:
            self.kill()
            raise

    @property
    def log(self):
        return self._log.read_text()

    @property
    def model(self):
        return self.get("/model", headers=ADMIN).json()

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def metric(self, name, **labels):
        """The sum of the matching series."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        values = [
            s.value
            for family in families
            for s in family.samples
            if s.name == f"fraudscore_{name}" and labels.items() <= s.labels.items()
        ]
        return sum(values) if values else None

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def kill(self):
        if self.process.poll() is None:
            for process in self.processes():
                process.kill()
        self.process.wait()

    def stop(self):
        self.client.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.kill()
