"""The decision log under crashes and volume, and the whole feedback loop."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import sqlalchemy as sa

import fraudscore
from benchmarks.bench import WORK, Bench, Table, seconds, subset
from benchmarks.commands import FRAUDSCORE, run
from benchmarks.detection import areas, fitted
from benchmarks.load import Load, encoded, objects
from fraudscore import artifact
from fraudscore.drift import ROWS
from fraudscore.log import schema
from fraudscore.log.database import Database
from fraudscore.store.promotion import Store
from tests.manual import follow
from tests.postgres import Postgres
from tests.support import ADMIN, GAUSSIAN, Server, wait_for


def _databases() -> Iterator[tuple[str, str, Path, Postgres | None]]:
    with TemporaryDirectory(dir=WORK) as directory:
        yield "SQLite", f"sqlite:///{directory}/log.db", Path(directory), None
        postgres = Postgres()
        try:
            yield "PostgreSQL", postgres.new_database(), Path(directory), postgres
        finally:
            postgres.remove()


def crashes(bench: Bench) -> list[Table]:
    random = np.random.default_rng(0)
    bodies = encoded(objects(random.choice(bench.cards.values, 500)))
    table = [
        ["Event", "Answers", "With `logged: true`", "Of those, not in the log", "Failed requests"]
    ]

    def row(event: str, url: str, answers: list[dict], failed: object) -> list[str]:
        logged = {answer["id"] for answer in answers if answer["logged"]}
        with closing(Database(url)) as database, database.transaction() as connection:
            lost = logged - set(connection.scalars(sa.select(schema.decisions.c.id)))
        return [event, f"{len(answers):,}", f"{len(logged):,}", str(len(lost)), str(failed)]

    for name, url, directory, postgres in _databases():
        answers = []
        for _ in range(20):
            server = Server(directory, database=url)
            load = Load(server.port, "/score", bodies, 32, 10, keep=True)
            time.sleep(random.uniform(0.5, 1.2))
            server.kill()
            answers += load.stop().answers
        table.append(row(f"20 times `kill -9`, {name}", url, answers, "those in flight"))
        if postgres:
            server = Server(directory, database=url)
            load = Load(server.port, "/score", bodies, 32, 60, keep=True)
            for action in (postgres.stop, postgres.start) * 3:
                time.sleep(1.5)
                action()
            wait_for(
                lambda server=server: server.post("/score", content=bodies[0]).json()["logged"]
            )
            figures = load.stop()
            server.stop()
            table.append(
                row("PostgreSQL stopped and started 3 times", url, figures.answers, figures.failed)
            )
    return [table]


def volume(bench: Bench, rows: int = 3_000_000) -> list[Table]:
    x = bench.cards.values
    batches, singles = (
        encoded([objects(x[i : i + 10_000]) for i in range(0, 100_000, 10_000)]),
        encoded(objects(x[:500])),
    )
    table = [
        [
            "Database",
            "`/monitor`, s",
            "Queue, s",
            "`/score` p99 alone, and beside them, ms",
            "`export` of a tenth",
            "of all",
        ]
    ]
    console = [
        ["The console, ms", "Queue, newest first", "Queue, largest first", "Search for an id"]
    ]
    for name, url, directory, _ in _databases():
        server = Server(directory, database=url, admin_token="admin-secret", database_wait=30)
        for i in range(rows // 10_000):
            answers = server.post("/score/batch", content=batches[i % 10]).raise_for_status()
            if i + 1 == rows // 100_000:
                tenth, old_id = schema.iso(time.time_ns()), answers.json()[0]["id"]

        def get(path: str, server: Server = server) -> dict:
            return server.get(path, headers=ADMIN).raise_for_status().json()

        if get("/monitor")["volume"] != rows:
            raise RuntimeError("not every decision was logged")
        views = [f"/console/queue?order={order}" for order in ("newest", "amount")]
        views.append(f"/console/payment?id={old_id}")
        timed = np.median(
            [[seconds(partial(get, view)) for view in views] for _ in range(7)], axis=0
        )
        waiting = f"{name}, with {get(views[0])['waiting']:,} payments in the queue"
        console.append([waiting, *(f"{1000 * wait:.0f}" for wait in timed)])
        alone, load = (
            Load(server.port, "/score", singles, 4, 5).finish(),
            Load(server.port, "/score", singles, 4, 120),
        )
        paths = ("/monitor", "/decisions?decision=review&decision=block&outcome=unknown")
        waits = np.median(
            [[seconds(partial(get, path)) for path in paths] for _ in range(7)], axis=0
        )
        beside = load.stop()
        server.stop()
        export = [
            FRAUDSCORE,
            "export",
            "--database",
            url,
            "--out",
            directory / "out.csv",
            "--settled",
            0,
            "--blocked",
            "paid",
        ]
        costs = [
            "{:.0f} s, {:.0f} MB".format(*run(*export, *options))
            for options in (["--until", tenth], [])
        ]
        table.append(
            [name, *(f"{wait:.2f}" for wait in waits), f"{alone.p99:.1f}, {beside.p99:.1f}", *costs]
        )
    return [table, console]


def loop(bench: Bench) -> list[Table]:
    data = bench.cards
    held = np.random.default_rng(0).random(len(data.y)) < 0.2
    drift = [["Rows sent", "Status", "Features named", "Highest index"]]
    with TemporaryDirectory(dir=WORK) as name:
        directory = Path(name)
        (directory / "model").write_bytes(artifact.encode(fitted(subset(data, ~held))))
        server = Server(
            directory, models="model", database="sqlite:///drift.db", admin_token="admin-secret"
        )
        for label, shift in (
            ("A random held-out part", 0),
            ("The same, with V7 moved by one standard deviation", 1),
        ):
            x = np.random.default_rng(1).permutation(data.values[held])[:5000]
            x[:, 6] += shift * data.values[:, 6].std()
            server.post("/score/batch", json=objects(x))
            found = server.get("/monitor", headers=ADMIN).json()["drift"]
            highest = max(found["score"], *found["features"].values())
            drift.append(
                [label, found["status"], ", ".join(found["drifted"]) or "none", f"{highest:.3f}"]
            )
        server.stop()

        follow("docs/feedback.md", "## The loop, step by step", directory, DATA=str(bench.csv))
        store, last = (
            Store(directory / "loop/models"),
            subset(data, slice(len(data.y) * 3 // 4, None)),
        )
        table = [
            [
                "On the last quarter, with the true labels",
                "Average precision",
                "ROC AUC",
                "Frauds blocked",
                "False alarms",
            ]
        ]
        for label, event in zip(
            ("Retrained", "Trained on the first half"), store.pointer().trail(), strict=True
        ):
            model = store.load(event.version)
            blocked = model.log2_ratio(last.values) >= model.threshold
            counts = [f"{blocked[last.y].sum()} of {last.y.sum()}", str(blocked[~last.y].sum())]
            table.append(
                [label, *(f"{area:.3f}" for area in areas(model.log2_ratio, last)), *counts]
            )
        stated = [["The retrained model blocks", "Of legitimate rows"]]
        model = fraudscore.load(store.location)
        shares = {
            "As its summary states": model.metadata.validation.out_of_fold.thresholds[
                "block"
            ].false_positive_rate,
            "On the last quarter": np.mean(
                model.log2_ratio(last.values[~last.y]) >= model.threshold
            ),
        }
        stated += [[label, f"{share:.3%}"] for label, share in shares.items()]
    return [drift, _in_order(bench), table, stated]


def _in_order(bench: Bench) -> Table:
    model, x = fraudscore.load(GAUSSIAN), bench.cards.values
    scores, reference, drifted, named = model.log2_ratio(x), model.reference, [], []
    for start in range(0, len(x) - ROWS + 1, ROWS):
        window, score = x[start : start + ROWS], scores[start : start + ROWS]
        drifted.append(
            (reference.drift(np.column_stack([window, score])) >= reference.levels).any()
        )
        moved = reference.drift(np.column_stack([window + x.std(axis=0), score]))
        named.append((moved >= reference.levels)[:-1].sum())
    heading = [
        "The pretrained model, on the card data in order",
        "Windows that drift",
        "Fewest features named when moved",
    ]
    return [heading, ["", f"{sum(drifted)} of {len(drifted)}", f"{min(named)} of {x.shape[1]}"]]
