"""The workers of `fraudscore serve`: replacing one, and stopping them all."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from fraudscore import artifact
from fraudscore.store.promotion import Store
from tests.support import BIN, FORMATS, FRAUD, Server, made_up, trained, wait_for
from tests.versions import ARTIFACTS, VERSIONS


def workers(server):
    return [p for p in server.processes() if "--multiprocessing-fork" in p.cmdline()]


def replace_workers(server):
    started = server.log.count("startup complete")
    for worker in workers(server):
        worker.kill()
    wait_for(lambda: server.log.count("startup complete") == started + 2, 60)
    return server.get("/model").json()


def test_new_workers_serve_on_while_the_pointer_is_damaged(serve, store):
    server = serve(workers=2)
    store.promote(VERSIONS[1])
    wait_for(lambda: server.metric("model_swaps_total") == 2)
    store.pointer_path.write_text("{")
    store.path(VERSIONS[1]).write_bytes(b"")
    model = replace_workers(server)
    assert (model["version"], "pointer" in model["load_error"]) == (VERSIONS[1], True)
    store.promote(VERSIONS[2], force=True)
    wait_for(lambda: server.metric("model_swaps_total") == 4)


def test_new_workers_refuse_the_swap_that_the_others_refused(serve, tmp_path):
    path = tmp_path / "model"
    old = next(FORMATS.glob("store-1/gaussian-*"))
    path.write_bytes(old.read_bytes())
    server = serve("--models", path, workers=2)
    before = server.model
    path.write_bytes(artifact.encode(trained(made_up(d=9))))
    after = replace_workers(server)
    assert "needs features" in after["load_error"]
    assert after | {"load_error": None} == before


@pytest.mark.slow
def test_a_worker_that_cannot_start_ends_the_service_with_a_failure(tmp_path):
    Store(tmp_path / "models").add(ARTIFACTS[0])
    server = Server(tmp_path, workers=2, metrics_dir=tmp_path)
    try:
        next(tmp_path.glob("fraudscore-*/handover")).write_bytes(b"")
        workers(server)[0].kill()
        assert server.process.wait(60) == 1
        assert "a worker could not start" in server.log
    finally:
        server.stop()


def test_workers_do_not_outlive_their_parent(serve, tmp_path):
    server = serve(workers=2, metrics_dir=tmp_path)
    children = workers(server)
    server.process.kill()

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    try:
        wait_for(lambda: all(map(has_ended, children)))
    finally:
        for child in children:
            if not has_ended(child):
                child.kill()
    assert len(children) == 2


def test_sighup_replaces_the_workers_without_failing_a_request(serve):
    server = serve(workers=2)

    def load():
        while server.log.count("Finished server process") < 2:
            server.post("/score", json=FRAUD).raise_for_status()

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(load) for _ in range(2)]
        server.process.send_signal(signal.SIGHUP)
    assert [client.result() for client in clients] == [None] * 2
    assert server.log.count("startup complete") == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_request_to_stop_is_no_failure(serve, number):
    server = serve()
    server.process.send_signal(number)
    assert server.process.wait(30) == 0


@pytest.mark.parametrize("count", [1, 2])
def test_a_port_that_is_taken_is_a_failure(server, tmp_path, count):
    command = [BIN / "fraudscore", "serve", "--port", str(server.port), "--workers", str(count)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert "already in use" in result.stderr
    assert "Traceback" not in result.stderr
