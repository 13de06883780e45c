"""A model on trial scores every payment beside the live one, and decides its share."""

import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fraudscore import artifact
from fraudscore.inputs import dataset
from fraudscore.inputs.description import Input, Inputs
from tests.support import ADMIN, as_frame, made_up, same, table, trained, wait_for
from tests.versions import VERSIONS

LIVE, TRIED = VERSIONS[:2]
DATA = made_up(rows=1500, frauds=300, seed=7)
IDS = [f"p{i}" for i in range(len(DATA.y))]
UNNAMED = [dict(zip("abcd", row, strict=True)) for row in DATA.values.tolist()]
PAYMENTS = [row | {"id": key} for key, row in zip(IDS, UNNAMED, strict=True)]
SQLITE = "sqlite:///log.db"


@pytest.fixture
def start(serve, store):
    return lambda **settings: serve(admin_token="admin-secret", database_wait=20, **settings)


def begin(server, version, share=0):
    server.post(f"/models/{version}/trial?share={share}", headers=ADMIN).raise_for_status()


def batch(server, payments=PAYMENTS, query=""):
    return server.post(f"/score/batch?{query}", json=payments).raise_for_status().json()


def get(server, path):
    return server.get(path, headers=ADMIN).raise_for_status().json()


def column(answers, name="model_version"):
    return np.array([answer[name] for answer in answers])


def added(store, model):
    return store.add(artifact.encode(model)).version


def test_without_a_share_both_scores_are_logged_and_no_answer_changes(start, store, database):
    server = start(database=database)
    before = batch(server, query="explain=true")
    begin(server, TRIED)
    assert batch(server, query="explain=true") == before

    tried = store.load(TRIED)
    ratios = tried.log2_ratio(DATA.values)
    for i in (int(ratios.argmin()), int(ratios.argmax())):
        shown = get(server, f"/decisions/p{i}")
        assert shown["live"] == {name: before[i][name] for name in shown["live"]}
        assert shown["trial"] == {
            "model_version": TRIED,
            "log2_ratio": pytest.approx(ratios[i]),
            "decision": "block" if ratios[i] > tried.threshold else "allow",
        }
        assert "trial" not in shown["earlier"][0]

    server.client.delete("/models/trial", headers=ADMIN).raise_for_status()
    batch(server, PAYMENTS[:700])  # These decisions now count, and the trial saw none of them.
    assert get(server, "/monitor")["trial"] is None
    begin(server, TRIED)
    assert get(server, "/monitor")["trial"]["payments"] == 800


def test_a_share_is_the_same_on_every_route_retry_and_replica(start, store):
    first = start(database=SQLITE)
    alone = batch(first, query="explain=true")
    begin(first, TRIED, 0.3)
    second = start()  # It has no log.
    answers = batch(first, query="explain=true")
    is_tried = column(answers) == TRIED
    assert abs(is_tried.mean() - 0.3) < 3 * np.sqrt(0.3 * 0.7 / len(IDS))
    assert (column(batch(second, PAYMENTS[::-1]))[::-1] == column(answers)).all()
    for payment, answer in zip(PAYMENTS[:20], answers, strict=False):
        assert first.post("/score", json=payment).json()["model_version"] == answer["model_version"]

    unnamed = batch(first, UNNAMED)
    retried = [row | {"id": answer["id"]} for row, answer in zip(UNNAMED, unnamed, strict=True)]
    assert set(column(unnamed)) == {LIVE, TRIED}
    for again in (batch(first, UNNAMED), batch(second, UNNAMED), batch(first, retried)):
        assert (column(again) == column(unnamed)).all()

    begin(first, TRIED, 0.6)
    assert (column(batch(first))[is_tried] == TRIED).all()
    first.post(f"/models/{TRIED}/promote", headers=ADMIN).raise_for_status()
    promoted = batch(first, query="explain=true")
    for answer, old, new, by_trial in zip(answers, alone, promoted, is_tried, strict=True):
        expected = new if by_trial else old
        for found, wanted in zip(answer.pop("reasons"), expected.pop("reasons"), strict=True):
            assert found == pytest.approx(wanted)
        assert answer == pytest.approx(expected)


@pytest.mark.parametrize("settings", [{}, {"database": SQLITE}])
def test_v2_names_the_rows_that_the_trial_decided(start, settings):
    server = start(**settings)
    begin(server, TRIED, 0.3)
    answers = batch(server)
    is_tried = column(answers) == TRIED

    def infer(rows, path="", ids=("BYTES", IDS)):
        columns = {name: ("FP64", DATA.values[:, j]) for j, name in enumerate("abcd")} | {"id": ids}
        inputs = [
            {"name": name, "datatype": kind, "shape": [len(cells)], "data": cells.tolist()}
            for name, (kind, data) in columns.items()
            if len(cells := np.array(data)[rows])
        ]
        url = f"/v2/models/fraudscore{path}/infer"
        return server.post(url, json={"inputs": inputs}).raise_for_status().json()

    mixed = infer(slice(None))
    assert same(mixed["outputs"][0]["data"], column(answers, "log2_ratio"))
    assert mixed["outputs"][1]["data"] == column(answers, "label").tolist()
    assert (mixed["model_version"], mixed["parameters"]["trial_version"]) == (LIVE, TRIED)
    assert [*map(int, mixed["parameters"]["trial_rows"].split())] == [*np.flatnonzero(is_tried)]
    for found, version in (
        (infer(is_tried), TRIED),
        (infer(~is_tried), LIVE),
        (infer(is_tried, f"/versions/{LIVE}"), LIVE),
    ):
        assert found["model_version"] == found["parameters"]["model_version"] == version
        assert "trial_rows" not in found["parameters"]
    if not settings:  # Without a log these ids were never read, so a trial must not refuse them.
        infer(slice(None), ids=("FP64", np.arange(len(IDS)) + 0.5))


def test_a_payment_that_the_trial_cannot_score_gets_the_live_answer(start, store):
    """On a tiny scale, a value that the live model can score makes the trial's score overflow."""
    tiny = added(store, trained(replace(DATA, values=DATA.values * 1e-12)))
    server = start(database=SQLITE)
    payments = [row | {"a": 1e148} if i % 3 else row for i, row in enumerate(PAYMENTS[:30])]
    before = batch(server, payments)
    begin(server, tiny, 1)
    after = batch(server, payments)
    assert [a == b for a, b in zip(after, before, strict=True)] == [False, True, True] * 10
    trial = get(server, "/monitor")["trial"]
    assert (trial["payments"], trial["unscored"]) == (10, 20)
    assert server.metric("trial_payments_total", trial="unscored") == 20
    assert get(server, "/decisions/p1")["trial"]["log2_ratio"] is None


def test_the_log_keeps_the_inputs_that_a_narrower_trial_does_not_read(start, store, run, database):
    frame = as_frame(DATA).with_columns(pl.col("b").round())
    inputs = Inputs((Input("d", "number"), Input("b", "category")))
    narrow = trained(dataset.of_frame(inputs, frame))
    server = start(database=database)
    begin(server, added(store, narrow), 0.5)
    payments = frame.drop("Class").with_columns(id=pl.Series(IDS)).to_dicts()
    answers = batch(server, payments, "explain=true")
    rows = np.flatnonzero(column(answers) == narrow.version)
    assert same(column(answers, "log2_ratio")[rows], narrow.log2_ratio(frame)[rows])

    shown = get(server, f"/decisions/p{rows[0]}")
    assert shown["features"] == {name: payments[rows[0]][name] for name in "abcd"}
    assert [r["feature"] for r in shown["reasons"]] == [
        r["feature"] for r in answers[rows[0]]["reasons"]
    ]
    export = run("export", "--database", database, "--settled", 0, "--blocked", "paid").out
    assert pl.read_csv(io.StringIO(export))[[*"abcd"]].equals(frame[[*"abcd"]])
    preview = get(server, f"/models/{narrow.version}/preview")
    assert preview["payments"] == len(IDS)
    rates = get(server, "/monitor")["trial"]["decision_rates"]
    assert [preview[side]["decision_rates"] for side in ("live", "candidate")] == [*rates.values()]


@pytest.mark.parametrize("names", ["ab", "abcd"])
def test_the_drift_of_the_live_model_covers_what_a_trial_decided(start, store, names):
    server = start(database=SQLITE)
    batch(server)
    before = get(server, "/monitor")["drift"]
    tried = trained(table(names, DATA.values[::2, : len(names)] * 2, DATA.y[::2]))
    begin(server, added(store, tried), 1)
    assert set(column(batch(server))) == {tried.version}
    assert get(server, "/monitor")["drift"] == before
    assert before["rows"] == len(IDS)


def test_the_monitor_and_the_metrics_compare_both_on_the_same_payments(start, store, database):
    live, tried = store.load(LIVE), trained(table("ab", DATA.values[:, :2], DATA.y))
    server = start(database=database)
    begin(server, added(store, tried), 0.2)
    made = column(batch(server), "decision")
    batch(server, PAYMENTS[:100])  # A retry counts once.
    ratios = live.log2_ratio(DATA.values), tried.log2_ratio(DATA.values[:, :2])
    ours, theirs = (
        (r >= model.threshold) * 1 + (r >= model.review_threshold)
        for r, model in zip(ratios, (live, tried), strict=True)
    )
    trial = get(server, "/monitor")["trial"]
    assert (trial["payments"], trial["agreement"]) == (len(IDS), (ours == theirs).mean())
    assert trial["decisions"]["block"]["allow"] == ((ours == 2) & (theirs == 0)).sum() > 0
    assert trial["decision_rates"]["trial"]["block"] == (theirs == 2).mean()
    assert (trial["open"], trial["recall"]["live"]) == (((ours == 2) | (theirs == 2)).sum(), None)
    assert get(server, "/monitor?settled=0")["trial"]["open"] == (made == "block").sum()

    outcomes = [{"id": key, "fraud": bool(y)} for key, y in zip(IDS, DATA.y, strict=True)]
    server.post("/outcomes", json=outcomes, headers=ADMIN).raise_for_status()
    trial = get(server, "/monitor")["trial"]
    for side, verdicts in (("live", ours), ("trial", theirs)):
        assert trial["precision"][side] == DATA.y[verdicts == 2].mean()
        assert trial["recall"][side] == (verdicts[DATA.y] == 2).mean()
    recall = trial["recall"]
    assert recall["interval"]["low"] < recall["difference"] < recall["interval"]["high"] < 0

    assert wait_for(lambda: server.metric("trial_agreement")) == trial["agreement"]
    assert server.metric("trial_recall", model="trial") == recall["trial"]
    assert server.metric("trial_recall_difference", bound="low") == recall["interval"]["low"]
    assert server.metric("trial_payments_total") == server.metric("decisions_total") == 1600
    blocks = (theirs == 2).sum() + (theirs[:100] == 2).sum()
    assert server.metric("trial_payments_total", trial="block") == blocks
    assert server.metric("trial_share", version=trial["version"]) == 0.2
    assert server.metric("model_info") == server.metric("model_info", version=LIVE) == 1
