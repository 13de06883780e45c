import os
import pickle
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fraudscore
from fraudscore import artifact
from tests.support import (
    ADMIN,
    BIN,
    ENSEMBLE,
    FRAUD,
    GAUSSIAN,
    LEGITIMATE,
    LocalStore,
    environment,
    free_port,
    made_up,
    same,
    trained,
    wait_for,
)
from tests.versions import ARTIFACTS, VERSIONS

A, B, C = VERSIONS
WIDE = artifact.encode(trained(made_up(d=5)))
ROW = {"a": 1, "b": 2, "c": 3, "d": 4}
BAD = {
    "is empty": b"",
    "truncated": ARTIFACTS[1][:-100],
    "do not match its hash": ARTIFACTS[1][:-1] + bytes([ARTIFACTS[1][-1] ^ 1]),
    "pickle": pickle.dumps({"a": 1}),
    "format 3": ARTIFACTS[1].replace(b'format\\":2', b'format\\":3'),
    "over the limit": bytes(17 * 2**20),
}


def serving(server):
    return server.post("/score", json=ROW).json()["model_version"]


def replace(path, data):
    path.with_name("next").write_bytes(data)
    path.with_name("next").replace(path)


def test_every_answer_under_swaps_is_its_own_versions(serve, tmp_path):
    store = LocalStore(tmp_path / "models")
    versions = [store.add(path.read_bytes()).version for path in (GAUSSIAN, ENSEMBLE)]
    models = {version: store.load(version) for version in versions}
    server, stop, answers = serve(workers=2), threading.Event(), []

    def load():
        while not stop.is_set():
            response = server.post("/score", json=FRAUD, headers={"Connection": "close"})
            answers.append(response.raise_for_status().json())

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(load) for _ in range(4)]
        try:
            for swaps, version in enumerate(list(models)[::-1] * 4, 1):
                store.promote(version)
                wait_for(lambda n=swaps: server.metric("model_swaps_total") == 2 * n, 60)
        finally:
            stop.set()
    assert [client.result() for client in clients] == [None] * 4
    assert {answer["model_version"] for answer in answers} == set(models)
    for answer in answers:
        model = models[answer["model_version"]]
        assert same(
            [answer["log2_ratio"]], model.log2_ratio([FRAUD[name] for name in model.features])
        )
        assert answer["threshold"] == model.threshold
    for name in ("requests_total", "request_duration_seconds_count", "decisions_total"):
        assert server.metric(name) == len(answers)
    assert server.metric("model_info") == 1


def test_the_command_swaps_two_services_on_a_store_and_over_http(serve, run, store, monkeypatch):
    first, second = serve(admin_token="admin-secret", threshold=3), serve()
    Path("new").write_bytes(new := artifact.encode(trained(made_up(seed=7))))
    monkeypatch.setenv("FRAUDSCORE_ADMIN_TOKEN", "admin-secret")

    def both_serve(version):
        wait_for(lambda: serving(first) == serving(second) == version)

    for place in (("--models", "models"), ("--url", first.url)):
        run("models", "add", "new", "--promote", *place)
        both_serve(artifact.decode(new).version)
        result = run("models", *place, "threshold", "--block", "12.5", "--review", "-2")
        assert "overrides" in result.err
        both_serve(result.out.split()[0])
        assert (first.model["threshold"], second.model["threshold"]) == (3, 12.5)
        assert "Derived from" in run("models", "show", *place).out
        run("models", "rollback", *place)
        run("models", "rollback", *place)
        both_serve(A)
        listed = run("models", "list", *place).out
        assert f"{A}  live" in listed
        assert "rollback" in listed
        assert (
            "no version" in run("models", "promote", "gaussian-000000000000", *place, status=1).err
        )


def test_a_swap_that_the_servers_own_threshold_does_not_suit_is_refused(
    serve, run, tmp_path, monkeypatch
):
    store = LocalStore(tmp_path / "models")
    gaussian, ensemble = (store.add(path.read_bytes()).version for path in (GAUSSIAN, ENSEMBLE))
    running = serve("--threshold=-19.77", admin_token="admin-secret")
    assert running.post(f"/models/{ensemble}/promote", headers=ADMIN).status_code == 409
    assert store.pointer().live == gaussian
    monkeypatch.setenv("FRAUDSCORE_ADMIN_TOKEN", "admin-secret")
    forced = ("promote", ensemble, "--force", "--url", f"http://127.0.0.1:{running.port}")
    assert "has not swapped" in run("models", *forced, status=1).err
    for server in (running, serve("--threshold=-19.77")):
        assert "FRAUDSCORE_THRESHOLD" in server.model["load_error"]
        assert server.post("/score", json=LEGITIMATE).json()["decision"] == "allow"
    store.rollback()
    wait_for(lambda: not running.model["load_error"])


def test_bad_uploads_and_names_change_nothing(serve, store):
    server = serve(admin_token="admin-secret")
    for cause, data in BAD.items():
        response = server.post("/models?promote=true", content=data, headers=ADMIN)
        assert response.status_code == (413 if cause == "over the limit" else 422)
        assert cause in response.text
    for name in ("..%2F..%2Fx", "live.json", "%00"):
        assert server.post(f"/models/{name}/promote", headers=ADMIN).status_code == 404
    assert server.post("/models/rollback", headers=ADMIN).status_code == 409
    assert (
        server.post("/models/threshold", content='{"block": NaN}', headers=ADMIN).status_code == 422
    )
    promote = (
        f"/models/{server.post('/models', content=WIDE, headers=ADMIN).json()['version']}/promote"
    )
    assert server.post(promote, headers=ADMIN).status_code == 409
    assert serving(server) == A
    server.post(f"{promote}?force=true", headers=ADMIN).raise_for_status()
    assert server.model["features"] == list("abcde")


def test_a_file_is_followed_however_it_is_replaced(serve, tmp_path):
    path, size = tmp_path / "model", 2**12
    path.write_bytes(ARTIFACTS[0])
    server = serve("--models", path)
    twins = [
        artifact.decode(artifact.encode(artifact.decode(ARTIFACTS[2]).with_thresholds(t, 0.0)))
        for t in (1.0, 2.0)
    ]
    assert len({len(artifact.encode(twin)) for twin in twins}) == 1
    for _ in range(2):
        replace(path, ARTIFACTS[1])
        wait_for(lambda: serving(server) == B)
        with path.open("wb", buffering=0) as slowly:
            slowly.write(ARTIFACTS[0][: size // 2])
            wait_for(lambda: server.model["load_error"])
            assert serving(server) == B
            slowly.write(ARTIFACTS[0][size // 2 :])
        wait_for(lambda: serving(server) == A and not server.model["load_error"])
        for twin in twins:
            path.write_bytes(artifact.encode(twin))
            os.utime(path, (1000, 1000))
            wait_for(lambda twin=twin: serving(server) == twin.version)


def test_a_kubernetes_config_map_is_followed(serve, tmp_path):
    def publish(i):
        (tmp_path / f"..{i}").mkdir()
        (tmp_path / f"..{i}/model").write_bytes(ARTIFACTS[i])
        (tmp_path / "..next").symlink_to(f"..{i}")
        (tmp_path / "..next").replace(tmp_path / "..data")
        shutil.rmtree(tmp_path / f"..{i - 1}", ignore_errors=True)

    publish(0)
    (tmp_path / "model").symlink_to("..data/model")
    server = serve("--models", "model")
    for i in (1, 2):
        publish(i)
        wait_for(lambda i=i: serving(server) == VERSIONS[i])


def test_a_bad_file_leaves_the_old_model_serving_and_is_reported_once(serve, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(ARTIFACTS[0])
    server = serve("--models", path)
    for failures, (cause, data) in enumerate(
        (BAD | {"No such file": None, "needs features": WIDE}).items(), 1
    ):
        path.unlink() if data is None else replace(path, data)
        assert cause in wait_for(lambda: server.model["load_error"])
        assert serving(server) == A
        assert server.metric("model_load_error") == 1
        replace(path, ARTIFACTS[0])
        wait_for(lambda: not server.model["load_error"])
        assert (
            server.metric("model_load_failures_total")
            == server.log.count("Still serving")
            == failures
        )
    assert server.metric("model_load_error") == server.metric("model_swaps_total") == 0


@pytest.mark.parametrize("damage", [b'{"live": ', None])
def test_a_damaged_pointer_leaves_the_old_model_serving(serve, store, damage):
    server = serve()
    store.pointer_path.unlink() if damage is None else store.pointer_path.write_bytes(damage)
    assert "pointer" in wait_for(lambda: server.model["load_error"])
    assert serving(server) == A
    store.promote(C, force=True)
    wait_for(lambda: serving(server) == C and not server.model["load_error"])


def test_a_restart_on_a_damaged_live_artifact_serves_the_last_good_one(serve, store):
    store.promote(B)
    store.promote(C)
    store.path(C).write_bytes(b"")
    server = serve()
    assert serving(server) == B
    assert C in server.model["load_error"]
    store.add(ARTIFACTS[2])
    wait_for(lambda: serving(server) == C)


@pytest.mark.parametrize(
    ("options", "settings", "cause"),
    [
        (["--workers", "2"], {}, "is empty"),
        (["--models", "absent"], {}, "No such file"),
        (["--models", "."], {}, "no live model"),
        ([], {"threshold": "nan"}, "FRAUDSCORE_THRESHOLD"),
        (["--database", "postgresql://me:hunter2@x@127.0.0.1/db"], {}, "%40"),
        (["--database", "sqlite://./log.db"], {}, "sqlite:///PATH"),
        (["--databse", "postgresql://me:hunter2@127.0.0.1/db"], {}, "No such option"),
        (["postgresql://me:hunter2@127.0.0.1/db"], {}, "me:***@"),
    ],
)
@pytest.mark.slow
def test_with_nothing_usable_it_exits_with_the_cause(tmp_path, options, settings, cause):
    store = LocalStore(tmp_path / "models")
    store.directory.mkdir()
    shutil.copy(GAUSSIAN, store.directory)
    store.promote(store.add(ARTIFACTS[0]).version, force=True)
    store.path(A).write_bytes(b"")
    assert [event.version for event in store.pointer().trail()] == [
        A,
        fraudscore.load(GAUSSIAN).version,
    ]
    command = [BIN / "fraudscore", "serve", "--port", str(free_port()), *options]
    result = subprocess.run(
        command,
        cwd=tmp_path,
        env=environment(**settings),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode != 0
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
    assert "hunter2" not in result.stderr
