import signal

from tests.support import ADMIN, wait_for, watcher_on
from tests.versions import VERSIONS

A, B, C = VERSIONS
ROW = {"a": 1, "b": 2, "c": 3, "d": 4}


def serving(server):
    return server.post("/score", json=ROW).json()["model_version"]


def test_replicas_follow_a_bucket_and_serve_on_through_an_outage(serve, s3, remote):
    first, second = (serve(models=remote.location, admin_token="admin-secret") for _ in range(2))
    first.post(f"/models/{B}/promote", headers=ADMIN).raise_for_status()
    assert serving(first) == B
    wait_for(lambda: serving(second) == B)
    s3.process.send_signal(signal.SIGSTOP)
    try:
        for server in (first, second):
            assert "did not answer" in wait_for(lambda s=server: s.model["load_error"])
            assert (serving(server), server.get("/readyz").status_code) == (B, 200)
        refused = first.post(f"/models/{C}/promote", headers=ADMIN)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    finally:
        s3.process.send_signal(signal.SIGCONT)
    wait_for(lambda: not first.model["load_error"])
    remote.rollback()
    wait_for(lambda: serving(first) == serving(second) == A and not second.model["load_error"])
    assert second.metric("model_load_failures_total") == second.log.count("Still serving") == 1
    assert "bucket-secret" not in first.log


def test_a_look_is_one_request_and_a_new_share_fetches_no_artifact(remote, monkeypatch):
    remote.start_trial(B, 0.0)
    watcher, requests = watcher_on(remote), []
    for method in ("signature", "signatures", "read"):
        real = getattr(watcher.store.files, method)

        def counted(*arguments, method=method, real=real):
            requests.append((method, *arguments))
            return real(*arguments)

        monkeypatch.setattr(watcher.store.files, method, counted)
    watcher.check()
    assert requests == [("signature", "live.json")]
    remote.start_trial(B, 0.5)
    watcher.check()
    assert requests[1:] == [("signature", "live.json"), ("read", "live.json")]
    assert watcher.live.trial.share == 0.5


def test_a_worker_that_starts_in_an_outage_serves_the_same_trial(remote, tmp_path, monkeypatch):
    remote.start_trial(B, 0.25)
    watcher_on(remote, handover=tmp_path / "handover")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "revoked")
    watcher = watcher_on(remote, handover=tmp_path / "handover")
    live = watcher.live
    assert (live.model.version, live.trial.model.version, live.trial.share) == (A, B, 0.25)
    assert "403" in watcher.load_error
