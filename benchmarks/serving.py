"""HTTP speed and footprint."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from benchmarks.bench import Bench, Table, alternate, ratio
from benchmarks.load import Figures, Load, encoded, objects
from benchmarks.servers import INFER, RECIPES, TEN_HEADERS, Running, tensor
from tests.support import ROOT

ROUNDS, SECONDS = 7, 1
OURS, KEYED, LOGGED = "fraudscore", "fraudscore, key and ten headers", "fraudscore, SQLite log"
ENSEMBLE, EXPLAIN = "fraudscore, ensemble", "fraudscore, explain"
MOSEC, MOSEC_KEYED = "Mosec", "Mosec, ten headers"
# Mosec does best with batches as large as the number of connections.
MOSEC_AT = {1: "Mosec, no batches", 32: "Mosec, batches of 32", 256: "Mosec, batches of 256"}


@contextmanager
def _running(bench: Bench, names: Iterable[str]) -> Iterator[dict[str, Running]]:
    with ExitStack() as stack:
        servers = {name: stack.enter_context(closing(Running(name, bench))) for name in names}
        for server in servers.values():
            server.measure(8, 1)
        yield servers


def _column(results: dict[str, list[Figures]], field: str) -> dict[str, list[float]]:
    return {
        name: [getattr(figures, field) for figures in rounds] for name, rounds in results.items()
    }


def requests(bench: Bench) -> list[Table]:
    with _running(bench, [name for name in RECIPES if name != "FastAPI"]) as servers:

        def contenders(connections: int) -> dict[str, Callable[[], Figures]]:
            """Neighbours here are neighbours in time, so their ratio is the steadiest."""
            mosec = servers[MOSEC_AT[connections]].measure
            measures = {
                ENSEMBLE: servers[ENSEMBLE].measure,
                EXPLAIN: partial(servers[OURS].measure, path="/score?explain=true"),
                OURS: servers[OURS].measure,
                MOSEC: mosec,
                KEYED: servers[KEYED].measure,
                MOSEC_KEYED: partial(mosec, headers=TEN_HEADERS),
                LOGGED: servers[LOGGED].measure,
                "MLServer": servers["MLServer"].measure,
            }
            return {name: partial(f, connections, SECONDS) for name, f in measures.items()}

        one, some, many = (alternate(contenders(n), ROUNDS) for n in MOSEC_AT)
    names = [OURS, KEYED, ENSEMBLE, EXPLAIN, LOGGED, MOSEC, MOSEC_KEYED, "MLServer"]
    wait, rates = _column(one, "median"), {32: _column(some, "rate"), 256: _column(many, "rate")}
    columns = [
        (wait, ".3f"),
        (rates[32], ",.0f"),
        (_column(some, "p99"), ".1f"),
        (rates[256], ",.0f"),
        (_column(many, "p99"), ".1f"),
    ]
    figures = [
        ["Server", "1: median ms", "32: requests/s", "32: p99 ms", "256: requests/s", "256: p99 ms"]
    ]
    figures += [
        [name, *(format(np.median(c[name]), form) for c, form in columns)] for name in names
    ]

    ratios = [["This", "against", "1: times quicker", "32: rate", "256: rate"]]
    for this, other in [
        (OURS, MOSEC),
        (KEYED, MOSEC_KEYED),
        (OURS, "MLServer"),
        (LOGGED, "MLServer"),
        (ENSEMBLE, OURS),
        (EXPLAIN, OURS),
    ]:
        ratios.append(
            [
                this,
                other,
                ratio(wait[other], wait[this]),
                *(ratio(r[this], r[other]) for r in rates.values()),
            ]
        )
    _chart({name: float(np.median(rate)) for name, rate in rates[32].items()})
    return [figures, ratios]


def batches(bench: Bench) -> list[Table]:
    table = [
        [
            "Rows",
            "Route",
            "Gaussian, ms",
            "Ensemble, ms",
            "Peer",
            "Peer, ms",
            "Gaussian is quicker by",
        ]
    ]
    ours = (OURS, ENSEMBLE)
    with _running(bench, [*ours, "FastAPI", "MLServer"]) as servers:
        for rows in (10, 1000, 10_000):
            x = np.random.default_rng(rows).choice(bench.cards.values, rows)
            arrays, tensors = encoded([objects(x)]), encoded([tensor(x)])
            described = {
                "name": "x",
                "datatype": "FP64",
                "shape": x.shape,
                "parameters": {"binary_data_size": x.nbytes},
            }
            head = json.dumps(
                {"inputs": [described], "parameters": {"binary_data_output": True}}
            ).encode()
            batch, as_json = (
                {"path": "/score/batch", "bodies": arrays},
                {"path": INFER, "bodies": tensors},
            )
            binary = {
                "path": INFER,
                "bodies": [head + x.tobytes()],
                "headers": {"Inference-Header-Content-Length": str(len(head))},
            }
            for route, request, other, theirs in (
                ("`/score/batch`", batch, "FastAPI", batch),
                ("V2, JSON", as_json, "MLServer", as_json),
                ("V2, binary", binary, "MLServer", as_json),
            ):
                contenders = {
                    name: partial(servers[name].measure, 1, 1, **request) for name in ours
                }
                contenders[other] = partial(servers[other].measure, 1, 1, **theirs)
                waits = _column(alternate(contenders, 3), "median")
                gaussian, ensemble, peer = (f"{np.median(wait):.2f}" for wait in waits.values())
                table.append(
                    [
                        f"{rows:,}",
                        route,
                        gaussian,
                        ensemble,
                        other,
                        peer,
                        ratio(waits[other], waits[ours[0]]),
                    ]
                )

        beside = [
            [
                "Single requests, while another client sends 10,000 rows without pause",
                "Median, ms",
                "p99, ms",
            ]
        ]
        for name in ours:
            server = servers[name]
            for route, request in (("`/score/batch`", batch), ("V2, JSON", as_json)):
                with server.awake():
                    bulk = Load(server.recipe.port, connections=1, seconds=4, **request)
                    single = Load(server.recipe.port, "/score", server.bodies, 1, 4).finish()
                    if bulk.finish().failed or single.failed:
                        raise RuntimeError("requests failed")
                beside.append([f"{name}; {route}", f"{single.median:.1f}", f"{single.p99:.1f}"])
    return [table, beside]


def footprint(bench: Bench) -> list[Table]:
    def start(name: str) -> tuple[float, float]:
        with closing(Running(name, bench)) as server:
            server.measure(32, 1)
            return server.startup, server.megabytes

    names = [OURS, ENSEMBLE, LOGGED, MOSEC_AT[32], "FastAPI", "MLServer"]
    results = alternate({name: partial(start, name) for name in names}, 3)
    table = [["Server", "To the first score, s", "Against MLServer", "Resident after load, MB"]]
    for name, rounds in results.items():
        startup, memory = zip(*rounds, strict=True)
        against = ratio(list(startup), [s for s, _ in results["MLServer"]])
        table.append([name, f"{np.median(startup):.2f}", against, f"{np.median(memory):.0f}"])
    return [table]


def _chart(rates: dict[str, float]) -> None:
    names = sorted(rates, key=rates.__getitem__)
    figure = Figure(figsize=(7.5, 2.8), layout="constrained")
    axes = figure.subplots()
    colours = ["#1f5fa8" if name.startswith("fraudscore") else "#a9b1bf" for name in names]
    bars = axes.barh(names, [rates[name] for name in names], color=colours)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(title="Requests a second: one core, 32 connections", xticks=[], xmargin=0.12)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(ROOT / "docs/requests.png", dpi=110)
