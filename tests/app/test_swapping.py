import os
import pickle
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPResponse
from json import dumps, loads
from pathlib import Path

import pytest

import fraudscore
from fraudscore import artifact
from fraudscore.store import Store
from tests.support import (
    ADMIN,
    BIN,
    ENSEMBLE,
    FRAUD,
    GAUSSIAN,
    environment,
    free_port,
    made_up,
    same,
    trained,
    wait_for,
)

DATA = [artifact.encode(trained(made_up(seed=seed))) for seed in range(3)]
A, B, C = VERSIONS = [artifact.decode(data).version for data in DATA]
WIDE = artifact.encode(trained(made_up(d=5)))
ROW = {"a": 1, "b": 2, "c": 3, "d": 4}
BAD = {
    "is empty": b"",
    "truncated": DATA[1][:-100],
    "do not match its hash": DATA[1][:-1] + bytes([DATA[1][-1] ^ 1]),
    "pickle": pickle.dumps({"a": 1}),
    "format 2": DATA[1].replace(b'format\\":1', b'format\\":2'),
    "over the limit": bytes(17 * 2**20),
}


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "models")
    for data in DATA:
        store.add(data)
    return store


def serving(server):
    return server.post("/score", json=ROW).json()["model_version"]


def replace(path, data):
    path.with_name("next").write_bytes(data)
    path.with_name("next").replace(path)


def test_every_answer_under_swaps_is_its_own_versions(serve, tmp_path):
    store = Store(tmp_path / "models")
    models = {m.version: m for m in (store.add(p.read_bytes()) for p in (GAUSSIAN, ENSEMBLE))}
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
    path.write_bytes(DATA[0])
    server = serve("--models", path)
    twins = [
        Store(tmp_path / "scratch").add(DATA[2])
        and Store(tmp_path / "scratch").set_thresholds(t, 0.0)
        for t in (1.0, 2.0)
    ]
    assert len({len(artifact.encode(twin)) for twin in twins}) == 1
    for _ in range(2):
        replace(path, DATA[1])
        wait_for(lambda: serving(server) == B)
        with path.open("wb", buffering=0) as slowly:
            slowly.write(DATA[0][: size // 2])
            wait_for(lambda: server.model["load_error"])
            assert serving(server) == B
            slowly.write(DATA[0][size // 2 :])
        wait_for(lambda: serving(server) == A and not server.model["load_error"])
        for twin in twins:
            path.write_bytes(artifact.encode(twin))
            os.utime(path, (1000, 1000))
            wait_for(lambda twin=twin: serving(server) == twin.version)


def test_a_kubernetes_config_map_is_followed(serve, tmp_path):
    def publish(i):
        (tmp_path / f"..{i}").mkdir()
        (tmp_path / f"..{i}/model").write_bytes(DATA[i])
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
    path.write_bytes(DATA[0])
    server = serve("--models", path)
    for failures, (cause, data) in enumerate(
        (BAD | {"No such file": None, "needs features": WIDE}).items(), 1
    ):
        path.unlink() if data is None else replace(path, data)
        assert cause in wait_for(lambda: server.model["load_error"])
        assert serving(server) == A
        assert server.metric("model_load_error") == 1
        replace(path, DATA[0])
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
    store.add(DATA[2])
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
        (["--databse", "postgresql://me:hunter2@127.0.0.1/db"], {}, "unrecognized"),
    ],
)
def test_with_nothing_usable_it_exits_with_the_cause(tmp_path, options, settings, cause):
    store = Store(tmp_path / "models")
    store.directory.mkdir()
    shutil.copy(GAUSSIAN, store.directory)
    store.promote(store.add(DATA[0]).version, force=True)
    store.path(A).write_bytes(b"")
    assert store.pointer().trail() == [A, fraudscore.load(GAUSSIAN).version]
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


def start_request(server, body):
    """A request whose handler is known to be waiting for the body."""
    connection = server.connect()
    connection.sendall(
        b"POST /score HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
        % len(body)
    )
    assert b"100 Continue" in connection.recv(100)
    connection.sendall(body[:9])
    return connection


def response_on(connection):
    with closing(HTTPResponse(connection)) as response:
        response.begin()
        return response.status, loads(response.read())


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_the_requests_in_flight(serve, workers):
    server, body = serve(workers=workers), dumps(FRAUD).encode()
    with start_request(server, body) as connection:
        server.process.terminate()
        wait_for(lambda: "Waiting for connections to close" in server.log)
        connection.sendall(body[9:])
        assert response_on(connection)[1]["label"] == 1
    assert server.process.wait(30) == 0


def test_a_client_that_stalls_in_its_body_is_cut_off(serve):
    with start_request(serve(body_timeout=0.2), bytes(1000)) as connection:
        assert response_on(connection)[0] == 408
        assert connection.recv(1) == b""


def test_workers_have_one_blas_thread_and_no_delay_on_their_sockets(serve, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, socket\n"
        "from threadpoolctl import threadpool_info\n"
        "from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol as Protocol\n"
        "made = Protocol.connection_made\n"
        "def report(self, transport):\n"
        "    made(self, transport)\n"
        f"    flag = transport.get_extra_info('socket').getsockopt(6, {socket.TCP_NODELAY})\n"
        "    threads = {pool['num_threads'] for pool in threadpool_info()}\n"
        "    print('no delay', bool(flag), 'threads', threads, flush=True)\n"
        "Protocol.connection_made = report\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert "no delay True threads {1}\n" in serve(workers=2).log
