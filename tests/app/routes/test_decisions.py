import json
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fraudscore import artifact
from fraudscore.log import schema
from fraudscore.log.database import Database
from tests.support import ADMIN, FRAUD, LEGITIMATE, made_up, trained

TOKEN = {"admin_token": "admin-secret"}


def get(server, path, **parameters):
    return server.get(path, params=parameters, headers=ADMIN).raise_for_status().json()


def pay(server, key, row=LEGITIMATE):
    return server.post("/score", json=row | {"id": key}).raise_for_status().json()["logged"]


def report(server, **frauds):
    outcomes = [{"id": key, "fraud": fraud} for key, fraud in frauds.items()]
    return server.post("/outcomes", json=outcomes, headers=ADMIN).raise_for_status().json()


@pytest.fixture
def logging(serve, database):
    return serve(database=database, database_wait=20, **TOKEN)


def test_every_scoring_route_is_logged_and_nothing_else_is_kept(logging):
    row = {name: value for name, value in FRAUD.items() if name != "id"} | {"card": "4111-1111"}
    features = {name: value for name, value in FRAUD.items() if name.startswith("V")}
    tensor = {
        "name": "x",
        "datatype": "FP64",
        "shape": [2, 28],
        "data": [list(features.values())] * 2,
    }
    one = logging.post("/score?threshold=5", json=row).json()
    batch = logging.post("/score/batch", json=[row | {"id": 7}, row | {"id": "a/b c"}]).json()
    inferred = logging.post(
        "/v2/models/fraudscore/infer", json={"id": "t", "inputs": [tensor]}
    ).json()
    logging.post("/console/score", json=row, headers=ADMIN).raise_for_status()
    assert logging.post("/score/batch", json=[row, {}]).status_code == 422

    assert all(answer["logged"] for answer in (one, *batch, inferred["parameters"]))
    listed = get(logging, "/decisions")
    assert [entry["id"] for entry in listed] == ["t:1", "t:0", "a/b c", "7", one["id"]]
    assert "4111" not in json.dumps(listed)
    assert get(logging, "/decisions/a%2Fb c")["id"] == "a/b c"
    kept = get(logging, f"/decisions/{one['id']}")
    assert (kept["features"], kept["amount"], kept["threshold"]) == (features, FRAUD["Amount"], 5)
    assert all(kept[name] == one[name] for name in ("log2_ratio", "decision", "model_version"))


def test_a_retry_is_kept_and_counts_once(logging, database, run):
    logging.post("/score/batch", json=[FRAUD | {"id": 1}, FRAUD | {"id": "1"}])
    pay(logging, 1)
    kept = get(logging, "/decisions/1")
    assert [entry["decision"] for entry in (kept, *kept["earlier"])] == ["block", "allow", "block"]
    assert get(logging, "/monitor")["decisions"] == {"allow": 0, "review": 0, "block": 1}
    exported = run("export", "--database", database, "--settled", 0, "--blocked", "paid")
    assert len(exported.out.splitlines()) == 2


def test_outcomes_may_repeat_be_corrected_and_come_early(logging):
    pay(logging, "a")
    assert (
        report(logging, a=True, b=True)
        == report(logging, a=True, b=True)
        == {"recorded": 2, "changed": 0, "unknown": ["b"]}
    )
    assert report(logging, a=False, b=True)["changed"] == 1
    pay(logging, "b")
    assert [(d["id"], d["fraud"]) for d in get(logging, "/decisions")] == [
        ("b", True),
        ("a", False),
    ]
    bad = logging.post("/outcomes", json=[{"id": "a", "fraud": True}, {"id": "b"}], headers=ADMIN)
    assert bad.json()["detail"][0]["loc"] == ["body", 1]
    assert get(logging, "/decisions/a")["fraud"] is False


def test_export_and_monitor_follow_one_rule(logging, database, run):
    for key in ("quiet", "missed"):
        pay(logging, key)
    middle = datetime.now(UTC).isoformat()
    for key in ("caught", "=wrong", "open"):
        pay(logging, key, FRAUD)
    report(logging, missed=True, caught=True, **{"=wrong": False})

    def exported(*options):
        run("export", "--database", database, "--out", "out.parquet", *options)
        return pl.read_parquet("out.parquet").select("id", "Class").rows()

    whole = "--until", "2200-01-01"
    refusal = run("export", "--database", database, "--out", "out.parquet", *whole, status=1).err
    assert "1 blocked payments have no outcome" in refusal
    assert not Path("out.parquet").exists()
    known = [("missed", 1), ("caught", 1), ("=wrong", 0)]
    assert exported("--blocked", "drop", *whole) == exported("--blocked", "paid", *whole) == known
    assert exported("--blocked", "drop", "--settled", 0) == [("quiet", 0), *known]
    assert exported("--blocked", "paid", "--settled", 0, "--since", middle) == [
        *known[1:],
        ("open", 0),
    ]
    assert exported("--settled", 0, "--until", middle) == [("quiet", 0), ("missed", 1)]
    assert (
        pl.read_parquet("out.parquet").drop("id", "Class").row(0) == tuple(LEGITIMATE.values())[1:]
    )
    assert "\n'=wrong," in run("export", "--database", database, "--blocked", "drop", *whole).out

    renamed = run(
        "export", "--database", database, "--blocked", "drop", "--label", "is_fraud", *whole
    )
    assert ",Amount,is_fraud,blocked_left_out\n" in renamed.out

    figures = get(logging, "/monitor")
    assert figures["precision"] == {"low": 1 / 3, "high": 2 / 3}
    assert figures["recall"] == {"low": 1 / 2, "high": 2 / 3}
    assert figures["outcomes"]["coverage"] == 3 / 5
    assert sum(bucket["block"] for bucket in figures["series"]) == 3
    assert get(logging, "/monitor", settled=0)["outcomes"]["coverage"] == 4 / 5
    assert get(logging, "/monitor", until=middle)["volume"] == 2
    assert get(logging, "/monitor", version="gaussian-000000000000")["volume"] == 0
    queue = get(logging, "/decisions", decision=["review", "block"], outcome="unknown")
    assert [entry["id"] for entry in queue] == ["open"]


def test_an_export_ends_at_the_first_payment_that_has_not_settled(logging, database, run):
    for key in ("cleared", "quiet", "missed", "silent"):
        pay(logging, key)
    Path("kept.csv").write_text("an earlier export")
    refusal = run("export", "--database", database, "--out", "kept.csv", status=1).err
    assert "no payment has settled yet" in refusal
    assert Path("kept.csv").read_text() == "an earlier export"
    report(logging, cleared=False, missed=True)

    def exported(*options):
        result = run("export", "--database", database, *options)
        return [line.split(",")[0] for line in result.out.splitlines()[1:]], result.err

    ids, notes = exported()
    assert ids == ["cleared"]
    assert "Left out the newest 3 payments, of which 1 have an outcome" in notes
    ids, notes = exported("--until", "9999-12-31")
    assert ids == ["cleared", "missed"]
    assert "Left out 2 payments under 120 days old" in notes
    report(logging, quiet=False, silent=False)
    ids, notes = exported()
    assert (ids, "Left out" in notes) == (["cleared", "quiet", "missed", "silent"], False)


def test_purge_deletes_only_what_is_older(logging, database, run):
    logging.post("/score/batch", json=[LEGITIMATE | {"id": i} for i in range(4500)])
    with closing(Database(database)) as log, log.transaction() as connection:
        for table in (schema.decisions, schema.payments):
            connection.execute(table.update().values(time=table.c.time - 10 * 86_400 * 10**9))
    report(logging, early=True, **{"1": True})
    pay(logging, 1)
    assert "Deleted 0 " in run("purge", "--database", database, "--older-than", 11).out
    assert "Deleted 4,500 " in run("purge", "--database", database, "--older-than", 9).out
    pay(logging, "early")
    assert [(d["id"], d["fraud"]) for d in get(logging, "/decisions")] == [
        ("early", True),
        ("1", True),
    ]


def test_drift_is_quiet_until_a_feature_moves(serve, database, tmp_path):
    (tmp_path / "model").write_bytes(artifact.encode(trained(made_up(20_000, 200))))
    server, x = (
        serve("--models", "model", database=database, database_wait=20, **TOKEN),
        made_up(2000, 20, seed=1).values,
    )

    def drift(rows):
        server.post("/score/batch", json=pl.DataFrame(rows, list("abcd")).to_dicts())
        return get(server, "/monitor")["drift"]

    assert drift(x[:100])["status"] == "too few rows"
    assert drift(x)["status"] == "ok"
    assert drift(x + np.array([0, 0, x[:, 2].std(), 0]))["drifted"] == ["c"]
    assert (
        server.metric("feature_drift", feature="c")
        > 0.25
        > server.metric("feature_drift", feature="a")
    )


def test_commands_refuse_a_missing_log_and_a_newer_schema(run, database):
    assert "no decision log" in run("export", "--database", database, status=1).err
    with closing(Database(database)) as log, log.transaction() as connection:
        connection.execute(schema.schema_version.update().values(version=schema.VERSION + 1))
    assert "upgrade" in run("purge", "--database", database, "--older-than", 0, status=1).err
