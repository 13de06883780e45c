"""Prometheus metrics, exact across workers.

Each worker adds to its own array of integers, in a memory-mapped file where there are several
workers, and a scrape sums the files. prometheus_client's multi-process counters would take a
lock and pack a struct for each addition, which costs more than scoring a row.
"""

import mmap
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, product
from pathlib import Path
from typing import Any

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from fraudscore.answers import DECISIONS
from fraudscore.model import Model

ROUTES = ("/score", "/score/batch", "/v2/infer")
STATUSES = (200, 400, 401, 403, 404, 408, 409, 413, 415, 422, 500, 503)
SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)

# Places in the array. Only one thread at a time adds to any one of them.
SWAPS, LOAD_FAILURES, LOGGED, UNLOGGED, DROPPED, WITHOUT_HISTORY, FIRST_DECISION = range(7)
# Then one for each decision of the live model, and what a trial made of the same payment.
TRIAL_VERDICTS = (*DECISIONS, "unscored")
FIRST_PAIR = FIRST_DECISION + len(DECISIONS)
_FIRST_ROUTE = FIRST_PAIR + len(DECISIONS) * len(TRIAL_VERDICTS)
# Then a row for each route and status: a count for each bucket of time, and the nanoseconds.
_DURATION = len(SECONDS) + 1
_ROWS = {
    route: {
        status: _FIRST_ROUTE + (i * len(STATUSES) + j) * (_DURATION + 1)
        for j, status in enumerate(STATUSES)
    }
    for i, route in enumerate(ROUTES)
}
_BYTES = 8 * (_FIRST_ROUTE + len(ROUTES) * len(STATUSES) * (_DURATION + 1))
_NANOSECONDS = [round(bound * 1e9) for bound in SECONDS]


class Metrics:
    """One worker's counters, and the text of a scrape of all the workers."""

    def __init__(self) -> None:
        self._directory: Path | None = None
        self.counts = memoryview(bytearray(_BYTES)).cast("q")

    def share(self, directory: Path) -> None:
        """Count in a file of `directory`. It outlives this worker, so that totals never fall."""
        with tempfile.NamedTemporaryFile(dir=directory, suffix=".counts", delete=False) as file:
            file.write(bytes(_BYTES))
            file.flush()
            self.counts = memoryview(mmap.mmap(file.fileno(), _BYTES)).cast("q")
        self._directory = directory

    def request(self, route: str, status: int, nanoseconds: int) -> None:
        counts, start = self.counts, _ROWS[route][status]
        counts[start + bisect_left(_NANOSECONDS, nanoseconds)] += 1
        counts[start + _DURATION] += nanoseconds

    def dropped(self) -> None:
        self.counts[DROPPED] += 1

    def exposition(
        self,
        model: Model | None,
        load_error: str | None,
        drift: dict[str, Any] | None,
        others: Iterable[Metric],
    ) -> bytes:
        arrays = [bytes(self.counts)]
        if self._directory:
            arrays = [path.read_bytes() for path in self._directory.glob("*.counts")] or arrays
        totals = np.sum([np.frombuffer(a, np.int64) for a in arrays if len(a) == _BYTES], axis=0)
        return generate_latest(
            _Scrape([*_counters(totals.tolist()), *_gauges(model, load_error, drift), *others])
        )


@dataclass
class _Scrape:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _counters(totals: list[int]) -> Iterator[Metric]:
    requests = CounterMetricFamily(
        "fraudscore_requests", "Scoring requests.", labels=["route", "status"]
    )
    latency = HistogramMetricFamily(
        "fraudscore_request_duration_seconds", "Time to answer a scoring request.", labels=["route"]
    )
    for route, starts in _ROWS.items():
        rows = np.array([totals[start : start + _DURATION + 1] for start in starts.values()])
        for status, row in zip(starts, rows, strict=True):
            requests.add_metric([route, str(status)], row[:_DURATION].sum())
        *counts, nanoseconds = rows.sum(axis=0).tolist()
        bounds = [*(str(float(s)) for s in SECONDS), "+Inf"]
        buckets = list(zip(bounds, accumulate(counts), strict=True))
        latency.add_metric([route], buckets, nanoseconds / 1e9)
    decisions = CounterMetricFamily(
        "fraudscore_decisions", "Transactions scored.", labels=["decision"]
    )
    for place, decision in enumerate(DECISIONS, FIRST_DECISION):
        decisions.add_metric([decision], totals[place])
    pairs = CounterMetricFamily(
        "fraudscore_trial_payments",
        "Payments in a trial, by what each model would decide.",
        labels=["live", "trial"],
    )
    for place, pair in enumerate(product(DECISIONS, TRIAL_VERDICTS), FIRST_PAIR):
        pairs.add_metric(pair, totals[place])
    yield from (requests, latency, decisions, pairs)
    for place, name, meaning in (
        (SWAPS, "model_swaps", "Changes of model, once for each worker."),
        (LOAD_FAILURES, "model_load_failures", "Models that failed to load, once for each worker."),
        (LOGGED, "log_writes", "Decisions answered with logged: true."),
        (UNLOGGED, "log_failures", "Decisions answered with logged: false."),
        (WITHOUT_HISTORY, "history_misses", "Payments answered with history: false."),
        (DROPPED, "connections_dropped", "Connections cut off at a limit of time or of room."),
    ):
        yield CounterMetricFamily(f"fraudscore_{name}", meaning, totals[place])


def _gauges(
    model: Model | None, load_error: str | None, drift: dict[str, Any] | None
) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "fraudscore_model_load_error", "1 while load_error is set.", bool(load_error)
    )
    if model:
        info = GaugeMetricFamily(
            "fraudscore_model_info", "The live model.", labels=["version", "kind"]
        )
        info.add_metric([model.version, model.kind], 1)
        yield info
    if drift and drift["features"]:
        for name, score, by_feature, meaning in (
            ("drift", "score", "features", "Population stability index of recent rows."),
            ("drift_level", "score_level", "levels", "The index from which that is drift."),
        ):
            yield GaugeMetricFamily(f"fraudscore_score_{name}", meaning, drift[score])
            gauge = GaugeMetricFamily(f"fraudscore_feature_{name}", meaning, labels=["feature"])
            for feature, index in drift[by_feature].items():
                gauge.add_metric([feature], index)
            yield gauge
