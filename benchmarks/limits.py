"""Clients that take too much: memory, connections, or more scoring than a worker can do."""

import asyncio
import gzip
import os
import resource
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from json import dumps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import uvloop

import fraudscore
from benchmarks.bench import WORK, Bench, Table
from benchmarks.load import Load, encoded, objects
from fraudscore import artifact
from fraudscore.store.promotion import Store
from tests.support import ADMIN, BIN, ENSEMBLE, FRAUD, Server, chains

SECONDS = 4
CAPPED = (
    "import os, resource as r, sys; r.setrlimit(r.RLIMIT_DATA, (512 * 2**20,) * 2);"
    "r.setrlimit(r.RLIMIT_NOFILE, (int(sys.argv[1]),) * 2); os.sched_setaffinity(0, {0});"
    "os.execv(sys.argv[2], sys.argv[2:])"
)


def _post(path: str, body: bytes, header: str = "") -> bytes:
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\n{header}Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


@contextmanager
def _capped(files: int = 8192, **settings: str) -> Iterator[Server]:
    """One worker with the ensemble, on core 0, with 512 MiB. This process moves to core 1."""
    cores, (_, hard) = os.sched_getaffinity(0), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with TemporaryDirectory(dir=WORK) as directory:
        Store(Path(directory, "models")).add(ENSEMBLE.read_bytes())
        command = (sys.executable, "-c", CAPPED, str(files), BIN / "fraudscore", "serve")
        server = Server(Path(directory), command=command, admin_token="admin-secret", **settings)
        os.sched_setaffinity(0, {1})
        try:
            yield server
        finally:
            os.sched_setaffinity(0, cores)
            server.stop()


def _peak(server: Server) -> str:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return f"{int(status.split('VmHWM:')[1].split()[0]) * 1024 / 1e6:.0f}"


async def _hog(port: int, first: bytes, again: bytes, statuses: Counter[str]) -> None:
    """Send `first`, and `again` for ever. Read no more than the status of the first answer."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def send(data: bytes) -> None:
        for at in range(0, len(data), 2**18):
            writer.write(data[at : at + 2**18])
            await writer.drain()
            await asyncio.sleep(0)

    async def read_status() -> None:
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            statuses[(await reader.readexactly(12))[-3:].decode()] += 1

    reading = asyncio.create_task(read_status())
    try:
        with suppress(ConnectionError, RuntimeError):  # The server has cut it off.
            await send(first)
            while again:
                await send(again)
        await asyncio.Future()
    finally:
        reading.cancel()
        writer.transport.abort()


def _singles(server: Server) -> tuple[int, int, float]:
    """Score on new connections for a while: how many, the failures and the slowest, in ms."""
    times, failed, end = [], 0, time.monotonic() + SECONDS
    while (started := time.monotonic()) < end:
        try:
            server.post("/score", json=FRAUD, headers={"Connection": "close"}).raise_for_status()
            server.get("/healthz", headers={"Connection": "close"}).raise_for_status()
        except httpx.HTTPError:
            failed += 1
        times.append(time.monotonic() - started)
        time.sleep(0.02)
    return len(times), failed, 1000 * max(times)


def hogs(bench: Bench) -> list[Table]:
    rows = objects(np.random.default_rng(0).choice(bench.cards.values, 10_000))
    single, (batch,) = _post("/score", dumps(FRAUD).encode()), encoded([rows])
    padded = encoded([[row | {"note": "x" * 850} for row in rows]])[0]
    packed = _post("/score/batch", gzip.compress(padded), "Content-Encoding: gzip\r\n")
    stumps = artifact.encode(replace(fraudscore.load(ENSEMBLE), trees=chains(2, 28, 2**23)))
    upload = _post("/models?promote=true", stumps, f"Authorization: {ADMIN['Authorization']}\r\n")
    loads = {  # The connections, what each sends first, and what it then repeats.
        "500 send endless headers": (500, single[:31], b"A: %b\r\n" % (b"a" * 999) * 50),
        "One pipelines without reading": (1, b"", single * 1000),
        "200 pipeline without reading": (200, b"", single * 1000),
        f"64 send {len(padded) / 2**20:.0f} MiB batches": (64, _post("/score/batch", padded), b""),
        "The same, compressed": (64, packed, b""),
        "20 leave reasons for 10,000 rows unread": (
            20,
            _post("/score/batch?explain=true", batch),
            b"",
        ),
        "One promotes 8 MiB of one-split trees": (1, upload, b""),
        "1,100 stay silent, with 1,024 descriptors": (1100, b"", b""),
        "1,100 stop within a body, the same": (1100, single[:-9], b""),
    }

    async def run(server: Server, clients: int, *data: bytes) -> tuple[Any, ...]:
        statuses: Counter[str] = Counter()
        tasks = [asyncio.create_task(_hog(server.port, *data, statuses)) for _ in range(clients)]
        result = await asyncio.to_thread(_singles, server)
        for task in tasks:
            task.cancel()
        return statuses, *result

    table = [["Clients", "Their statuses", "Peak MB", "Probes, failed", "Slowest, ms", "Crashes"]]
    for name, load in loads.items():
        with _capped(1024 if load[0] > 1024 else 8192) as server:
            statuses, probes, failed, slowest = uvloop.run(run(server, *load))
            shown = ", ".join(f"{n} of {status}" for status, n in sorted(statuses.items()))
            row = [name, shown or "none", _peak(server), f"{probes}, {failed}", f"{slowest:.0f}"]
            table.append([*row, str(server.log.count("Traceback"))])
    return [table]


class _Client(asyncio.Protocol):
    """One connection of a pool, which notes the status and the time of each answer."""

    def __init__(self, idle: deque[_Client], waits: dict[bytes, list[float]]) -> None:
        self.idle, self.waits, self.due, self._status, self._left = idle, waits, 0.0, b"", 0

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.idle.append(self)

    def data_received(self, data: bytes) -> None:
        if not self._left:
            head, _, data = data.partition(b"\r\n\r\n")
            self._status = head[9:12]
            self._left = int(head.partition(b"content-length: ")[2].split()[0])
        self._left -= len(data)
        if not self._left:
            self.waits.setdefault(self._status, []).append(time.monotonic() - self.due)
            self.idle.append(self)


async def _at_rate(port: int, request: bytes, rate: float) -> tuple[dict[bytes, list[float]], int]:
    """Send on schedule, whatever the answers do. Gives the waits, and how many went unsent."""
    idle: deque[_Client] = deque()
    waits: dict[bytes, list[float]] = {}
    connect = asyncio.get_running_loop().create_connection
    pool = [await connect(lambda: _Client(idle, waits), "127.0.0.1", port) for _ in range(4000)]
    started, unsent = time.monotonic(), 0
    for n in range(round(rate * 2 * SECONDS)):
        while (early := started + n / rate - time.monotonic()) > 0:
            await asyncio.sleep(max(early, 0.001))
        if idle:
            client = idle.pop()
            client.due = started + n / rate
            client.transport.write(request)
        else:
            unsent += 1
        if n % 50 == 0:
            await asyncio.sleep(0)
    await asyncio.sleep(SECONDS / 2)
    for transport, _ in pool:
        transport.abort()
    return waits, unsent + len(pool) - len(idle)


def overload(bench: Bench) -> list[Table]:
    rows = objects(np.random.default_rng(0).choice(bench.cards.values, 1000))
    logged = {"database": "sqlite:///log"}
    table = [
        [
            *("Requests", "Most a second", "Offered", "Accepted", "Refused", "Neither"),
            *("Accepted: median, longest ms", "Refused: median ms", "Peak MB"),
        ]
    ]
    for name, path, body, connections, settings in (
        ("1,000 rows", "/score/batch", rows, 4, {}),
        ("One row, reasons and log", "/score?explain=true", rows[0], 1000, logged),
    ):
        with _capped(**settings) as server:
            bodies = encoded([body])
            most = Load(server.port, path, bodies, connections, 2).finish().rate
            waits, lost = uvloop.run(_at_rate(server.port, _post(path, bodies[0]), 2 * most))
            accepted, refused = (1000 * np.array(waits.pop(s, [np.nan])) for s in (b"200", b"503"))
            lost += sum(map(len, waits.values()))
            counts = most, 2 * most, *(n / 2 / SECONDS for n in (len(accepted), len(refused), lost))
            times = f"{np.median(accepted):.0f}, {accepted.max():.0f}", f"{np.median(refused):.0f}"
            table.append([name, *(f"{n:,.0f}" for n in counts), *times, _peak(server)])
    return [table]
