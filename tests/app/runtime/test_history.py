"""Raw payments in the service, with the history that training saw."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fraudscore
from fraudscore import artifact
from fraudscore.history import totals
from fraudscore.log import schema
from fraudscore.log.database import Database
from fraudscore.store.promotion import Store
from tests.payments import OPTIONS, ROWS, history_model
from tests.support import ADMIN, BIN, environment, free_port, same, wait_for

pytestmark = pytest.mark.usefixtures("lightgbm")

PAST, NEW = ROWS[:-2500], ROWS[-2500:]
DELAY = timedelta(days=3)
PAYMENT = {
    "time": "2026-03-02 12:00:00",
    "card": "new",
    "merchant": "m1",
    "category": "fuel",
    "amount": 20,
}
COUNT = "payments by this card in the last month"
FRAUDS = "reported frauds of this card in the last month"


def requests(rows):
    return rows.drop("is_fraud").with_columns(pl.col("time").cast(pl.String)).to_dicts()


def reasons(answer):
    return {reason["feature"]: reason["value"] for reason in answer["reasons"]}


def look(server, **changes):
    url = "/score?dry_run=true&explain=true"
    return reasons(server.post(url, json=PAYMENT | changes).raise_for_status().json())


def report(server, frauds):
    outcomes = [{"id": key, "fraud": fraud} for key, fraud in frauds.items()]
    return server.post("/outcomes", json=outcomes, headers=ADMIN).raise_for_status().json()


def stored(url):
    with closing(Database(url)) as log, log.transaction() as connection:
        return {
            row.code: np.frombuffer(row.totals) for row in connection.execute(schema.keys.select())
        }


@pytest.fixture
def start(serve, run, tmp_path):
    """Load the past, in which the frauds of the last few days are not known yet, and serve."""
    Store(tmp_path / "models").add(artifact.encode(history_model()))
    is_ripe = pl.col("time") <= NEW["time"][0] - DELAY
    PAST.with_columns(pl.when(is_ripe).then("is_fraud")).reverse().write_csv("past.csv")

    def started(database, **settings):
        run("history", "load", "models", "past.csv", "--database", database)
        return serve(
            database=database, **{"admin_token": "admin-secret", "database_wait": 20} | settings
        )

    return started


def test_a_replay_over_http_gives_the_scores_of_the_file(start, database):
    server, scores = start(database, workers=2), []
    frauds = ROWS.filter(pl.col("is_fraud") == 1, pl.col("time") > NEW["time"][0] - DELAY)
    ripe = (frauds["time"] + DELAY).search_sorted(NEW["time"], "right")
    told = 0
    for part in NEW.with_columns(ripe=ripe).partition_by("ripe"):
        report(server, dict.fromkeys(frauds["payment"][told : (told := part["ripe"][0])], True))
        first, *rest = requests(part)
        answers = [server.post("/score", json=first).json()]
        shuffled = sorted(rest, key=lambda row: row["time"], reverse=True)
        by_id = {a["id"]: a for a in server.post("/score/batch", json=shuffled).json()}
        answers += [by_id[row["payment"]] for row in rest]
        assert all(answer["history"] and answer["logged"] for answer in answers)
        scores += [answer["log2_ratio"] for answer in answers]
    assert told >= 5
    assert same(scores, history_model().log2_ratio(ROWS)[-len(NEW) :])
    drift = server.get("/monitor", headers=ADMIN).json()["drift"]
    assert {"category", "payments by this card in the last day"} <= set(drift["features"])
    assert not any("hour of the day" in name for name in drift["features"])


def test_a_burst_on_one_card_at_two_services_is_counted_payment_by_payment(start, database):
    servers = [start(database), start(database)]

    def pay(i):
        answer = servers[i % 2].post("/score?explain=true", json=PAYMENT | {"id": i})
        return reasons(answer.json())[COUNT]

    with ThreadPoolExecutor(32) as pool:
        assert sorted(pool.map(pay, range(300))) == list(range(300))


def test_a_retry_a_dry_run_and_the_form_count_nothing(start, database):
    server = start(database)
    first = server.post("/score", json=PAYMENT | {"payment": "a"}).json()
    server.post("/score/batch", json=[PAYMENT | {"id": "b"}] * 2)
    server.post("/console/score", json=PAYMENT, headers=ADMIN).raise_for_status()
    assert server.post("/score", json=PAYMENT | {"id": "a"}).json() == first
    assert [look(server)[COUNT], look(server)[COUNT], look(server, id="b")[COUNT]] == [2, 2, 1]


def test_outcomes_count_at_once_in_any_order_and_are_taken_back_exactly(start, database, run):
    server = start(database)
    loaded = PAST.row(-1, named=True)
    before, card = stored(database), {"card": loaded["card"]}
    assert report(server, {loaded["payment"]: True, "early": True})["unknown"] == ["early"]
    assert look(server, **card)[FRAUDS] > 0.5
    report(server, {loaded["payment"]: False})
    run("history", "load", "models", "past.csv", "--database", database)
    for code, after in stored(database).items():
        faded = (after[totals.LAST_FRAUD] - before[code][totals.LAST_FRAUD]) / np.array(
            totals.FRAUD_HALF_LIVES
        )
        before[code] = before[code].copy()
        before[code][totals.FRAUDS : totals.LAST] *= 2**-faded
        assert after[: totals.LAST] == pytest.approx(before[code][: totals.LAST], abs=1e-12)

    own = server.post("/score?explain=true", json=PAYMENT | {"id": "early"}).json()
    assert (reasons(own)[FRAUDS], look(server)[FRAUDS]) == (0, 1)
    server.post("/score", json=PAYMENT | {"id": "late", "time": "2026-01-31 12:00:00"})
    report(server, {"late": True})
    assert (look(server)[COUNT], look(server)[FRAUDS]) == (1.5, 1.5)
    report(server, {"early": False})
    assert look(server)[FRAUDS] == 0.5


def test_bad_payments_are_refused_and_odd_ones_are_scored(start):
    server = start("sqlite:///log.db")
    for change, cause in (
        ({"time": time.time() + 90_000}, "in the future"),
        ({"time": "03/04/2026"}, "ISO 8601"),
        ({"time": 20260401}, "ISO 8601"),
        ({"time": None}, "ISO 8601"),
        ({"card": ["c1"]}, "text or a number"),
    ):
        response = server.post("/score/batch", json=[PAYMENT, PAYMENT | change])
        assert cause in response.json()["detail"][0]["msg"]
    assert look(server)[COUNT] == 0
    assert look(server, card=None, category="never seen")[COUNT] is None
    server.post("/score", json=PAYMENT | {"card": 77, "time": 1772452800})
    assert look(server, card="077")[COUNT] == 1


def test_v2_and_the_openapi_examples_take_raw_payments(start):
    server, rows = start("sqlite:///log.db"), requests(NEW[:5])
    expected = [
        answer["log2_ratio"] for answer in server.post("/score/batch?dry_run=1", json=rows).json()
    ]
    tensors = [
        *server.get("/v2/models/fraudscore").json()["inputs"],
        {"name": "payment", "datatype": "BYTES"},
    ]
    tensors = [t | {"shape": [5], "data": [row[t["name"]] for row in rows]} for t in tensors]
    answer = server.post("/v2/models/fraudscore/infer", json={"inputs": tensors}).json()
    assert (answer["outputs"][0]["data"], answer["parameters"]["history"]) == (expected, True)
    assert server.get(f"/decisions/{rows[4]['payment']}", headers=ADMIN).is_success
    paths = server.get("/openapi.json").json()["paths"]
    for path in ("/score", "/v2/models/{name}/infer"):
        example = paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
        assert server.post(path.format(name="fraudscore"), json=example).is_success


def test_the_log_keeps_inputs_as_sent_and_gives_reasons_and_each_keys_payments(start, database):
    server = start(database)
    sent = [PAYMENT | {"card": i % 2, "id": f"p-{i}", "secret": "x"} for i in range(7)]
    answer = server.post("/score/batch?explain=true", json=sent).json()[6]
    kept = server.get("/decisions/p-6", headers=ADMIN).json()
    assert (kept["inputs"], kept["reasons"]) == (PAYMENT | {"card": 0}, answer["reasons"])
    url, pages = "/decisions?key=card:0&limit=3", []
    while url:
        response = server.get(url, headers=ADMIN).raise_for_status()
        pages.append([entry["id"] for entry in response.json()])
        url = response.links.get("next", {}).get("url")
    assert pages == [["p-6", "p-4", "p-2"], ["p-0"]]


def test_the_first_command_retrains_on_the_original_file_and_the_export(start, database, run):
    server = start(database)
    server.post("/score/batch", json=requests(NEW))
    report(server, dict.fromkeys(NEW.filter(pl.col("is_fraud") == 1)["payment"], True))
    run("export", "--database", database, "--settled", 0, "--blocked", "paid", "--out", "new.csv")
    exported = pl.read_csv("new.csv", try_parse_dates=True)
    assert exported.select(NEW.columns).equals(NEW)
    assert exported["fraud_reported"].is_not_null().equals(NEW["is_fraud"] == 1)
    PAST.with_columns(note="n" + pl.col("payment")).write_csv("old.csv")
    ROWS.write_csv("all.csv")
    run("train", "old.csv", "new.csv", *OPTIONS, "--out", "again")
    run("train", "all.csv", *OPTIONS, "--out", "whole")
    assert fraudscore.load("again").threshold == fraudscore.load("whole").threshold


def test_a_database_that_hangs_stops_no_payment_and_the_log_has_what_was_answered(start, postgres):
    server = start(postgres.new_database(), database_wait=0.3)
    wait_for(lambda: server.post("/score", json=PAYMENT | {"card": "other"}).json()["history"])
    misses, processes = server.metric("history_misses_total"), postgres.processes()
    try:
        [process.suspend() for process in processes]
        answers = [server.post("/score", json=PAYMENT | {"id": i}).json() for i in range(5)]
        assert server.post("/score?dry_run=true", json=PAYMENT).json()["history"] is False
    finally:
        [process.resume() for process in processes]
    assert not any(answer["history"] or answer["logged"] for answer in answers)
    assert server.metric("history_misses_total") == misses + 5
    wait_for(lambda: look(server)[COUNT] == 5)
    kept = server.get("/decisions/4", headers=ADMIN).json()
    assert (kept["log2_ratio"], kept["history"]) == (answers[4]["log2_ratio"], False)


def test_a_model_does_not_go_live_without_its_history(serve, run, store, tmp_path):
    Path("model").write_bytes(data := artifact.encode(history_model()))
    for options in ([], ["--database", "sqlite:///log.db"]):
        command = [BIN / "fraudscore", "serve", "--models", "model", *options]
        result = subprocess.run(
            command, env=environment(port=free_port()), capture_output=True, text=True, timeout=60
        )
        assert (result.returncode, "fraudscore history load" in result.stderr) == (1, True)
    server = serve(database="sqlite:///log.db", admin_token="admin-secret")
    assert (
        server.post("/models?promote=true&force=true", content=data, headers=ADMIN).status_code
        == 409
    )
    store.promote(artifact.decode(data).version, force=True)
    assert "never loaded" in wait_for(lambda: server.model["load_error"], 60)
    PAST.write_csv("past.csv")
    run("history", "load", "model", "past.csv", "--database", "sqlite:///log.db")
    wait_for(lambda: server.model["kind"] == "ensemble")


def test_purge_forgets_idle_keys_and_what_was_loaded_for_them(start, database, run):
    server = start(database)
    server.post("/score", json=PAYMENT | {"time": time.time()})
    assert "idle keys" in run("purge", "--older-than", 30, "--database", database).out
    assert len(stored(database)) == 2
    assert report(server, {PAST["payment"][0]: True})["unknown"] == [PAST["payment"][0]]


def test_loading_again_after_a_purge_changes_no_total(start, database, run):
    start(database).stop()
    before, age = stored(database), time.time() / 86_400 - PAST["time"].dt.epoch("s").max() / 86_400
    for days in (age + 20, age + 20, 0):  # Some ids are forgotten, and at last all the keys too.
        run("purge", "--older-than", days, "--database", database)
        run("history", "load", "models", "past.csv", "--database", database)
        after = stored(database)
        assert np.array([after[code] for code in before]) == pytest.approx(
            np.array([*before.values()])
        )


def test_an_id_that_is_used_again_with_other_keys_is_another_payment(start, database, run):
    server = start(database)
    for card in ("one", "two", "two"):
        server.post("/score", json=PAYMENT | {"id": PAST["payment"][0], "card": card})
    assert [look(server, card=card)[COUNT] for card in ("one", "two")] == [1, 1]
    NEW[:200].with_columns(
        payment=pl.row_index() % 10, card=pl.format("d{}", pl.row_index())
    ).write_csv("daily.csv")
    assert (
        "already" not in run("history", "load", "models", "daily.csv", "--database", database).out
    )
    assert (
        "200 of them were"
        in run("history", "load", "models", "daily.csv", "--database", database).out
    )


def test_a_new_key_is_filled_with_the_payments_that_were_served_without_it(start, run):
    server = start(url := "sqlite:///log.db")
    server.post("/score/batch", json=[PAYMENT] * 3)
    PAST.write_csv("old.csv")
    run("train", "old.csv", *OPTIONS, "--history", "card+merchant", "--knn", "off", "--out", "pair")
    assert "Also counted 3 " in run("history", "load", "pair", "old.csv", "--database", url).out
    server.post(
        "/models?promote=true", content=Path("pair").read_bytes(), headers=ADMIN
    ).raise_for_status()
    assert look(server)["payments by this card and merchant in the last month"] == 3


def test_a_boolean_input_takes_true_and_false_in_every_format(serve, run):
    ROWS.with_columns(online=pl.col("category") == "online").write_csv("rows.csv")
    run("train", "rows.csv", "--label", "is_fraud", "--features", "amount,online")
    server = serve()
    scores = [
        server.post("/score", content=json.dumps({"amount": 5, "online": cell})).json()[
            "log2_ratio"
        ]
        for cell in (True, 1, "TRUE", False)
    ]
    assert scores[0] == scores[1] == scores[2] != scores[3]
    assert server.post("/score", json={"amount": True, "online": True}).status_code == 422


def test_a_label_counts_in_the_history_until_it_is_undone(start, database):
    server = start(database)
    server.post("/score", json=PAYMENT | {"payment": "labelled"}).raise_for_status()
    for fraud, seen, frauds in ((True, [None, False], 1), (None, [True, True], 0)):
        label = {"id": "labelled", "fraud": fraud, "seen": seen}
        server.post("/console/labels", json=label, headers=ADMIN).raise_for_status()
        assert look(server)[FRAUDS] == frauds
