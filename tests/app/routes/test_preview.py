"""A preview, over HTTP and from the command, against the scores of the library."""

import json

import numpy as np
import pytest

from fraudscore import artifact
from fraudscore.log.comparing.recent import PAGE
from fraudscore.store.promotion import Store
from tests.support import ADMIN, ENSEMBLE, GAUSSIAN, LEGITIMATE, made_up, table, trained
from tests.versions import VERSIONS

DATA = made_up(rows=PAGE + 500, frauds=400, seed=7)
AMOUNTS = np.arange(len(DATA.y)) + 0.25
PAYMENTS = [
    dict(zip("abcd", row, strict=True)) | {"id": f"p{i}", "Amount": AMOUNTS[i]}
    for i, row in enumerate(DATA.values.tolist())
]


def verdicts(model, block=None, review=None):
    ratios = model.log2_ratio(DATA.values)
    return (ratios >= (block or model.threshold)) * 1 + (
        ratios >= (review or model.review_threshold)
    )


def preview(server, version, status=200, **query):
    response = server.get(f"/models/{version}/preview", params=query, headers=ADMIN)
    assert response.status_code == status, response.text
    return response.json()


def added(store, names, **options):
    columns = dict(zip("abcd", DATA.values.T, strict=True)) | {"Amount": AMOUNTS, "e": -AMOUNTS}
    data = table(names, np.column_stack([columns[name] for name in names]), DATA.y)
    model = trained(data, **options)
    store.add(artifact.encode(model))
    return model, data


@pytest.fixture
def logged(serve, store, tmp_path):
    def start(database=f"sqlite:///{tmp_path}/log.db", **settings):
        server = serve(database=database, admin_token="admin-secret", database_wait=20, **settings)
        for batch in (PAYMENTS, PAYMENTS[:50]):  # A retry counts once.
            assert server.post("/score/batch", json=batch).json()[0]["logged"]
        frauds = [{"id": f"p{i}", "fraud": True} for i in np.flatnonzero(DATA.y)]
        server.post("/outcomes", json=frauds, headers=ADMIN).raise_for_status()
        return server

    return start


def test_a_preview_gives_what_each_model_would_decide(logged, store, database, run, monkeypatch):
    server = logged(database)
    before, after = verdicts(store.load(VERSIONS[0])), verdicts(store.load(VERSIONS[1]), 6, -1)
    found = preview(server, VERSIONS[1], block=6, review=-1)

    def tally(rows):
        frauds = rows & DATA.y
        sums = rows.sum(), AMOUNTS[rows].sum(), frauds.sum(), AMOUNTS[frauds].sum()
        return dict(zip(("payments", "amount", "frauds", "fraud_amount"), sums, strict=True))

    assert (found["payments"], found["left_out"], found["notes"]) == (len(PAYMENTS), 0, [])
    for side, made in (("live", before), ("candidate", after)):
        assert [*found[side]["decisions"].values()] == [tally(made == v) for v in range(3)]
        assert found[side]["decision_rates"]["block"] == (made == 2).mean()
    assert found["changed"] == tally(before != after)
    assert sum(change["payments"] for change in found["changes"]) == (before != after).sum() > 10
    assert found["gained"] == tally((before < 2) & (after == 2))
    assert found["lost"] == tally((before == 2) & (after < 2))
    largest = np.flatnonzero(before != after)[::-1][:10]
    assert [(p["id"], p["fraud"]) for p in found["largest"]] == [
        (f"p{i}", DATA.y[i] or None) for i in largest
    ]

    monkeypatch.setenv("FRAUDSCORE_ADMIN_TOKEN", "admin-secret")
    command = "models", "preview", VERSIONS[1], "--block", 6, "--review", -1
    for place in (("--url", server.url), ("--database", database)):
        assert json.loads(run(*command, *place, "--json").out) == found
    text = run(*command, "--database", database).out
    assert f"{len(PAYMENTS):,} payments" in text
    assert f"{found['gained']['frauds']} ({found['gained']['fraud_amount']:,.2f}) gained" in text
    assert "--database" in run(*command, status=2).err


def test_the_live_version_can_be_previewed_with_other_thresholds(logged, store):
    server, live = logged(threshold=9), store.load(VERSIONS[0])
    assert preview(server, live.version)["changes"] == []
    found, ratios = preview(server, live.version, block=5), live.log2_ratio(DATA.values)
    assert (found["live"]["threshold"], found["candidate"]["threshold"]) == (9, 5)
    assert found["gained"]["payments"] == ((ratios >= 5) & (ratios < 9)).sum() > 0
    assert preview(server, live.version, limit=70)["payments"] == 70
    assert "above the block" in str(preview(server, live.version, 422, block=1, review=2))
    preview(server, live.version, 422, block="nan")
    preview(server, "gaussian-000000000000", 404)
    assert server.get(f"/models/{live.version}/preview").status_code == 401


def test_a_preview_matches_inputs_by_name_and_says_which_the_log_lacks(logged, store):
    server = logged()
    model, data = added(store, ("d", "Amount", "a"))
    blocked = preview(server, model.version)["candidate"]["decisions"]["block"]["payments"]
    assert blocked == (model.log2_ratio(data.values) >= model.threshold).sum() > 0

    server.post("/score", json=dict.fromkeys("abcd", 1)).raise_for_status()  # It has no amount.
    found = preview(server, model.version)
    assert (found["payments"], found["left_out"]) == (len(PAYMENTS), 1)
    assert "cannot score a blank" in found["notes"][0]

    wider, _ = added(store, ("a", "e"))
    assert "needs 'e', which the log lacks" in preview(server, wider.version, 409)["detail"]


def test_an_empty_log_has_an_empty_preview(serve, store, run, tmp_path):
    server = serve(database=f"sqlite:///{tmp_path}/log.db", admin_token="admin-secret")
    assert preview(server, VERSIONS[1])["payments"] == 0
    text = run("models", "preview", VERSIONS[1], "--database", "sqlite:///log.db").out
    assert text == "The log holds no payments yet.\n"


def test_a_preview_takes_the_servers_threshold_only_where_a_trial_would(serve, tmp_path):
    store = Store(tmp_path / "models")
    gaussian, ensemble = (store.add(path.read_bytes()) for path in (GAUSSIAN, ENSEMBLE))
    server = serve(
        database="sqlite:///log.db", database_wait=20, admin_token="admin-secret", threshold=-19.77
    )
    assert server.post("/score", json=LEGITIMATE).json()["logged"]
    assert preview(server, gaussian.version)["candidate"]["threshold"] == -19.77
    found = preview(server, ensemble.version)
    assert found["live"]["threshold"] == -19.77
    assert (found["candidate"]["threshold"], found["changes"]) == (ensemble.threshold, [])
    assert "a promotion would be refused" in found["notes"][0]
    trial = server.post(f"/models/{ensemble.version}/trial", headers=ADMIN).json()
    assert trial["notes"] == found["notes"]
    tried = server.get(f"/models/{gaussian.version}/preview?block=50", headers=ADMIN).json()
    assert (tried["candidate"]["threshold"], tried["notes"]) == (50, [])
