import pytest
from msgspec import structs

from fraudscore import artifact
from fraudscore.inputs import dataset
from fraudscore.store.files import UnreachableError
from fraudscore.store.promotion import Store
from tests.payments import INPUTS, ROLES, ROWS, history_model
from tests.support import ADMIN, ENSEMBLE, GAUSSIAN, made_up, trained, wait_for, watcher_on
from tests.versions import ARTIFACTS, VERSIONS

A, B, C = VERSIONS


def test_a_trial_is_published_with_the_live_columns_until_it_ends(store):
    narrow = store.add(artifact.encode(trained(made_up(d=3))))
    store.start_trial(narrow.version, 0.0)
    watcher = watcher_on(store)
    model, trial = watcher.live.model, watcher.live.trial
    assert (trial.model.columns, trial.threshold) == (tuple("abcd"), narrow.threshold)
    store.start_trial(narrow.version, 0.25)
    watcher.check()
    assert (watcher.live.model, watcher.live.trial.share) == (model, 0.25)
    store.promote(B)
    watcher.check()
    assert (watcher.live.model.version, watcher.live.trial) == (B, None)


def test_a_trial_that_does_not_load_is_reported_and_holds_no_promotion_back(store):
    store.start_trial(C, 0.5)
    watcher = watcher_on(store)
    store.promote(B)
    store.start_trial(A, 0.5)
    store.path(A).write_bytes(b"")
    watcher.check()
    assert (watcher.live.model.version, watcher.live.trial) == (B, None)
    assert f"the trial of {A}" in watcher.load_error
    store.add(ARTIFACTS[0])
    assert watcher_on(store).live.trial.model.version == A
    store.stop_trial()
    watcher.check()
    assert watcher.load_error is None


def test_a_trial_whose_bucket_was_out_of_reach_starts_at_the_next_look(store, monkeypatch):
    def unreachable(version):
        raise UnreachableError("the bucket does not answer")

    watcher = watcher_on(store)
    store.start_trial(C, 0.5)
    with monkeypatch.context() as outage:
        outage.setattr(watcher.store, "load", unreachable)
        watcher.check()
    assert (watcher.live.trial, watcher.load_error) == (None, "the bucket does not answer")
    watcher.check()
    assert (watcher.live.trial.model.version, watcher.load_error) == (C, None)


@pytest.mark.slow
def test_a_trial_takes_the_servers_threshold_only_if_that_suits_it(tmp_path):
    store = Store(tmp_path / "models")
    gaussian, ensemble = (store.add(path.read_bytes()) for path in (GAUSSIAN, ENSEMBLE))
    twin = store.set_thresholds(50.0, None).version
    store.expecting(twin).start_trial(gaussian.version, 0)
    watcher = watcher_on(store, threshold=-19.77)
    assert watcher.live.trial.threshold == -19.77
    store.start_trial(ensemble.version, 0)
    watcher.check()
    assert (watcher.live.trial.threshold, watcher.load_error) == (ensemble.threshold, None)


def test_trials_and_rollbacks_over_http(serve, store, run, monkeypatch):
    server = serve(admin_token="admin-secret")
    monkeypatch.setenv("FRAUDSCORE_ADMIN_TOKEN", "admin-secret")
    run("models", "promote", B, "--from", A, "--url", server.url)
    run("models", "trial", C, "--share", "0.05", "--url", server.url)
    listed = server.get("/models", headers=ADMIN).json()
    assert (listed["trial"], listed["rollback_to"]) == ({"version": C, "share": 0.05}, A)
    assert "trial 5%" in run("models", "list", "--url", server.url).out
    for share in ("nan", "1.5", "-1"):
        assert server.post(f"/models/{C}/trial?share={share}", headers=ADMIN).status_code == 422
    for path in (f"{C}/trial", f"{C}/promote", "rollback", "threshold"):
        refused = server.post(f"/models/{path}?from={A}", json={"block": 9}, headers=ADMIN)
        assert refused.status_code == 409
    upload = artifact.encode(store.load(C))
    refused = server.post(f"/models?promote=true&from={A}", content=upload, headers=ADMIN)
    assert refused.status_code == 409
    revision = len(listed["history"])
    for path in (f"{C}/trial", f"{C}/promote", "rollback", "threshold"):
        stale = f"/models/{path}?revision={revision - 1}"
        assert server.post(stale, json={"block": 9}, headers=ADMIN).status_code == 409
    stale = f"/models/trial?revision={revision - 1}"
    assert server.client.delete(stale, headers=ADMIN).status_code == 409
    assert server.get("/models", headers=ADMIN).json() == listed
    raised = server.post(f"/models/{C}/trial?share=0.1&revision={revision}", headers=ADMIN)
    assert raised.json()["share"] == 0.1
    assert server.client.delete("/models/trial").status_code == 401
    run("models", "trial", "--stop", "--url", server.url)
    assert server.get("/models", headers=ADMIN).json()["trial"] is None
    run("models", "rollback", "--from", B, "--url", server.url)
    assert "409" in run("models", "rollback", "--from", B, "--url", server.url, status=1).err


def test_a_trial_waits_until_its_history_is_loaded(serve, run, tmp_path, lightgbm):
    roles = structs.replace(ROLES, keys=(("card",),))
    rows = dataset.of_frame(structs.replace(INPUTS, roles=roles), ROWS)
    store = Store(tmp_path / "models")
    live = store.add(artifact.encode(trained(rows, method="guided", knn="off"))).version
    tried = store.add(artifact.encode(history_model())).version
    ROWS.write_csv("past.csv")
    run("history", "load", live, "past.csv", "--database", "sqlite:///log.db")
    server = serve(database="sqlite:///log.db", admin_token="admin-secret")
    assert server.post(f"/models/{tried}/trial", headers=ADMIN).status_code == 409
    store.start_trial(tried, 1.0)
    assert "never loaded" in wait_for(lambda: server.model["load_error"])
    payment = ROWS.drop("payment").cast({"time": str}).row(0, named=True)
    assert server.post("/score", json=payment).json()["model_version"] == live
    run("history", "load", tried, "past.csv", "--database", "sqlite:///log.db")
    wait_for(lambda: f"Trying {tried}" in server.log and not server.model["load_error"])
