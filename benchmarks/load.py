"""Load from wrk, on loopback, for a bounded time."""

import json
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.bench import WORK
from fraudscore.inputs.names import CARD_FEATURES


class Figures(NamedTuple):
    requests: int
    rate: float
    median: float  # Milliseconds.
    p99: float
    failed: int
    answers: list[dict[str, Any]]
    runs: list[tuple[str, float]]


class Load:
    """Starts at once, on core 1."""

    def __init__(
        self,
        port: int,
        path: str,
        bodies: Sequence[bytes],
        connections: int,
        seconds: int,
        *,
        keep: bool = False,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        with tempfile.NamedTemporaryFile(dir=WORK, delete=False) as file:
            file.writelines(b"%d\n%b" % (len(body), body) for body in bodies)
        self._file = Path(file.name)
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s"]
        options += [f"--header={name}: {value}" for name, value in (headers or {}).items()]
        script = ["-s", Path(__file__).with_suffix(".lua"), f"http://127.0.0.1:{port}{path}"]
        command = ["taskset", "-c", "1", "wrk", *options, *script, "--", self._file, "keep" * keep]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def finish(self) -> Figures:
        output = self._process.communicate()[0]
        self._file.unlink()
        return Figures(**json.loads(output.splitlines()[-1]))

    def stop(self) -> Figures:
        self._process.send_signal(signal.SIGINT)
        return self.finish()


def objects(x: np.ndarray) -> list[dict[str, Any]]:
    return [dict(zip(CARD_FEATURES, row, strict=True)) for row in x.tolist()]


def encoded(values: Sequence[Any]) -> list[bytes]:
    return [json.dumps(value, separators=(",", ":")).encode() for value in values]
