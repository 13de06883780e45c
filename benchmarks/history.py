"""Scoring with a history: its speed, and what it does under faults.

Both suites use the models that the suite `payments` leaves behind.
"""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import sqlalchemy as sa
from xgboost import Booster

import fraudscore
from benchmarks import servers
from benchmarks.bench import WORK, Bench, Table, alternate, ratio
from benchmarks.commands import FRAUDSCORE, run
from benchmarks.load import Load, encoded
from benchmarks.payments import DELAY, HANDBOOK, SPARKOV, Cards
from fraudscore.history import totals
from fraudscore.log import schema
from fraudscore.log.database import Database
from fraudscore.log.rows import arrays_of
from fraudscore.scorers.trees import Trees
from tests.postgres import Postgres
from tests.support import ADMIN, Server, free_port, wait_for
from training.ensemble import conversion

CARDS = 50_000


def _traffic(_: object = None) -> list[dict[str, object]]:
    """Two payments for each card, in a day. Half of all go to one merchant."""
    random, count = np.random.default_rng(0), 2 * CARDS
    columns = (
        [str(HANDBOOK.end + timedelta(seconds=86_400 * i // count)) for i in range(count)],
        random.permutation(count) % CARDS,
        random.integers(1, 10_000, count) * (random.random(count) < 0.5),
        random.lognormal(3.5, 0.8, count).round(2),
    )
    return pl.DataFrame(dict(zip(HANDBOOK.columns[1:5], columns, strict=True))).to_dicts()


def _load(cards: Cards, rows: pl.DataFrame, url: str) -> tuple[float, float]:
    return run(
        FRAUDSCORE, "history", "load", cards.model, cards.save(rows, "past"), "--database", url
    )


@contextmanager
def _places() -> Iterator[tuple[Path, Postgres]]:
    postgres = Postgres()
    try:
        with TemporaryDirectory(dir=WORK) as directory:
            yield Path(directory), postgres
    finally:
        postgres.remove()


def history(bench: Bench) -> list[Table]:
    past, loads = SPARKOV.rows(bench), [["`history load`", "Payments a second", "Peak MB"]]
    with _places() as (directory, postgres), ExitStack() as stack:
        for name, url in (
            ("SQLite", f"sqlite:///{directory}/load.db"),
            ("PostgreSQL", postgres.new_database()),
        ):
            seconds, megabytes = _load(SPARKOV, past, url)
            loads.append([name, f"{len(past) / seconds:,.0f}", f"{megabytes:.0f}"])

        urls = {
            "SQLite": f"sqlite:///{directory}/few.db",
            "SQLite, ten million keys": f"sqlite:///{directory}/many.db",
        }
        for name, url in (urls := urls | {"PostgreSQL": postgres.new_database()}).items():
            _load(HANDBOOK, pl.DataFrame(_traffic()), url)
            recipe = replace(servers.ours(HANDBOOK.model, "--database", url), requests=_traffic)
            servers.RECIPES[name] = lambda recipe=recipe: recipe
        _add_keys(urls["SQLite, ten million keys"], 10_000_000)
        for process in postgres.processes():
            process.cpu_affinity([1])
        servers.RECIPES["The usual stack"] = partial(_usual_stack, stack)
        names = [*urls, "The usual stack", "MLServer"]
        running = {
            name: stack.enter_context(closing(servers.Running(name, bench))) for name in names
        }
        results = alternate(
            {name: partial(each.measure, 32, 2) for name, each in running.items()}, 3
        )
        rates = {name: [figures.rate for figures in rounds] for name, rounds in results.items()}
        table = [
            [
                "Server",
                "Requests a second",
                "p99 ms",
                "MB",
                "Against the usual stack",
                "Against MLServer",
            ]
        ]
        for name, rounds in results.items():
            figures = [
                f"{np.median(rates[name]):,.0f}",
                f"{np.median([r.p99 for r in rounds]):.1f}",
            ]
            ratios = [ratio(rates[name], rates[other]) for other in names[-2:]]
            table.append([name, *figures, f"{running[name].megabytes:.0f}", *ratios])
    return [table, loads]


def _usual_stack(stack: ExitStack) -> servers.Recipe:
    redis_port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(redis_port), "--save", ""]
    redis = stack.enter_context(
        subprocess.Popen(
            ["taskset", "-c", "1", "redis-server", *options], stdout=subprocess.DEVNULL
        )
    )
    stack.callback(redis.terminate)
    np.savez(WORK / "trees.npz", **asdict(_trees_of(Booster(model_file=WORK / "handbook.ubj"))))
    variables = {"REDIS_PORT": str(redis_port), "TREES": str(WORK / "trees.npz")}
    return replace(servers.fastapi("redis_server"), requests=_traffic, variables=variables)


def _trees_of(booster: Booster) -> Trees:
    """The same trees for fraudscore's scorer, checked against XGBoost's own margins."""
    parts = []
    for tree in json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"][
        "trees"
    ]:
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        feature = np.where(left < 0, -1, tree["split_indices"])
        value = np.float32(tree["split_conditions"]).astype(float)  # A leaf's value, or a limit.
        below = np.nextafter(value, -np.inf)
        parts.append(Trees(np.zeros(1, int), feature, below, left, right, value))
    x = np.random.default_rng(0).exponential(20, (1000, booster.num_features())).round()
    trees = conversion.join(parts)
    gaps = booster.inplace_predict(x, predict_type="margin") - trees.score(x)
    if np.ptp(gaps) > 1e-3:  # They may differ only by XGBoost's base score.
        raise RuntimeError("the converted trees do not score as XGBoost does")
    return replace(trees, affine=np.array([1, gaps.mean()]))


def _add_keys(url: str, count: int) -> None:
    """Idle keys, spread evenly over the codes, so that each busy one lies on a page of its own."""
    with closing(Database(url)) as database, database.writing() as connection:
        connection.exec_driver_sql(
            f"WITH RECURSIVE n(i) AS (SELECT {-count // 2} UNION ALL SELECT i + 1 FROM n"
            f" LIMIT {count})"
            f" INSERT OR IGNORE INTO {schema.keys.name}"
            f" SELECT i * {2**64 // count}, zeroblob({8 * totals.TOTALS}), 0, 0, 1 FROM n"
        )
    os.sync()


def faults(bench: Bench) -> list[Table]:
    table = [["Trial", "Result"]]
    with _places() as (directory, postgres):
        new = {
            "SQLite": lambda: f"sqlite:///{directory}/{time.time_ns()}.db",
            "PostgreSQL": postgres.new_database,
        }
        for name, url in new.items():
            for cards in (HANDBOOK, SPARKOV):
                count, gap = _replay(cards, cards.rows(bench), directory, url())
                table.append(
                    [
                        f"A week of {cards.name} on {name}",
                        f"{count:,} payments; largest difference from `score`: {gap:.1g}",
                    ]
                )
            table.append([f"20 times `kill -9` under load, on {name}", _crashes(directory, url())])
        table.append(
            [
                "1,000 payments at once on one card, at two services",
                _burst(directory, postgres.new_database()),
            ]
        )
        table.append(["PostgreSQL stopped under load", _outage(bench, directory, postgres)])
    return [table]


def _serve(cards: Cards, directory: Path, url: str, **settings: object) -> Server:
    return Server(
        directory, models=cards.model, database=url, admin_token="admin-secret", **settings
    )


def _replay(cards: Cards, rows: pl.DataFrame, directory: Path, url: str) -> tuple[int, float]:
    """The week before the test fills the history, and its frauds ripen during the test."""
    key, moment, *_ = cards.columns
    label, start = cards.columns[5], cards.end + DELAY
    rows = rows.filter(pl.col(moment).is_between(cards.end, start + DELAY, "left"))
    run(
        FRAUDSCORE,
        "score",
        cards.model,
        cards.save(rows, "week"),
        "--since",
        start.isoformat(),
        "--out",
        WORK / "week.parquet",
    )
    past, week = rows.filter(pl.col(moment) < start), rows.filter(pl.col(moment) >= start)
    _load(cards, past.drop(label), url)
    frauds, scores, told = rows.filter(pl.col(label) == 1), [], 0
    week = week.with_columns(
        pl.col(moment).cast(pl.String),
        ripe=(frauds[moment] + DELAY).search_sorted(week[moment], "right"),
    )
    server = _serve(cards, directory, url, workers=2, database_wait=20)
    for part in week.drop(label).partition_by("ripe"):
        ripe = [{"id": i, "fraud": True} for i in frauds[key][told : part["ripe"][0]]]
        told += len(ripe)
        server.post("/outcomes", json=ripe, headers=ADMIN).raise_for_status()
        answers = server.post(
            "/score/batch", content=part.write_json(), headers={"Connection": "close"}
        )
        scores += [answer["log2_ratio"] for answer in answers.json()]
    server.stop()
    return len(scores), float(
        np.abs(pl.read_parquet(WORK / "week.parquet")["log2_ratio"].to_numpy() - scores).max()
    )


def _crashes(directory: Path, url: str) -> str:
    traffic, random = _traffic(), np.random.default_rng(0)
    _load(HANDBOOK, pl.DataFrame(traffic[:1]).with_columns(CUSTOMER_ID=None, TERMINAL_ID=None), url)
    for _ in range(20):
        server = _serve(HANDBOOK, directory, url)
        load = Load(server.port, "/score", encoded(traffic[::20]), 32, 10)
        time.sleep(random.uniform(0.2, 0.5))
        server.kill()
        load.stop()
    inputs = fraudscore.load(HANDBOOK.model).inputs
    with closing(Database(url)) as database, database.transaction() as connection:
        values, _ = arrays_of(connection.execute(sa.select(schema.decisions)).all(), inputs)
        kept = connection.execute(
            sa.select(schema.keys.c.totals).order_by(schema.keys.c.code)
        ).all()
    codes, slots = np.unique(totals.key_codes(inputs, values), return_inverse=True)
    replayed, rows = np.zeros((len(codes), totals.TOTALS)), np.arange(len(values))
    columns = (values[:, j].copy() for j in (inputs.time, inputs.amount))
    seen = np.empty((*slots.shape, totals.SEEN), np.float32)
    totals.advance(replayed, slots, *columns, rows, np.full(len(rows), totals.PAY), seen)
    stored = np.array([np.frombuffer(row.totals) for row in kept])
    differing = np.count_nonzero(~np.isclose(stored, replayed, rtol=1e-9).all(axis=1))
    return f"{differing} of {len(codes):,} keys differ from a replay of {len(values):,} decisions"


def _burst(directory: Path, url: str) -> str:
    payment = _traffic()[0]
    _load(HANDBOOK, pl.DataFrame([payment]).with_columns(CUSTOMER_ID=None), url)
    services = [_serve(HANDBOOK, directory, url) for _ in range(2)]
    (body,) = encoded([payment])
    head = b"POST /score?explain=true HTTP/1.1\r\nHost: x\r\nConnection: close\r\n"
    head += b"Content-Length: %d\r\n\r\n"
    with ExitStack() as stack:
        connections = [stack.enter_context(services[i % 2].connect()) for i in range(1000)]
        for connection in connections:
            connection.sendall(head % len(body) + body)
        answers = [
            json.loads(b"".join(iter(partial(c.recv, 2**16), b"")).partition(b"\r\n\r\n")[2])
            for c in connections
        ]
    for service in services:
        service.stop()
    name = "payments by this CUSTOMER_ID in the last month"
    counts = {r["value"] for answer in answers for r in answer["reasons"] if r["feature"] == name}
    return f"{len(counts & set(range(1000))):,} of the counts from 0 to 999 were seen"


def _outage(bench: Bench, directory: Path, postgres: Postgres) -> str:
    """The same legitimate payments, with the database and without."""
    rows, url = HANDBOOK.rows(bench), postgres.new_database()
    day = pl.col("TX_DATETIME").dt.date()
    _load(
        HANDBOOK, rows.filter(day.is_between(HANDBOOK.end - 2 * DELAY, HANDBOOK.end, "left")), url
    )
    later = rows.filter(day == HANDBOOK.end, pl.col("TX_FRAUD") == 0).with_columns(
        pl.col("TX_DATETIME").cast(pl.String)
    )
    server = _serve(HANDBOOK, directory, url)

    def blocked() -> int:
        return sum(
            answer["label"]
            for answer in server.post("/score/batch", content=later.write_json()).json()
        )

    with_history, load = blocked(), Load(server.port, "/score", encoded(_traffic()[::20]), 32, 30)
    time.sleep(1)
    postgres.stop()
    without = blocked()
    postgres.start()
    wait_for(lambda: server.post("/score", json=_traffic()[0]).json()["history"])
    figures = load.stop()
    server.stop()
    return (
        f"{figures.failed} of {figures.requests:,} requests failed; of {len(later):,} legitimate "
        f"payments, {without} were blocked without history and {with_history} with it"
    )
