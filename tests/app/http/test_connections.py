import errno
import re
import signal
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from json import dumps

import pytest

import fraudscore
from tests.support import FRAUD, GAUSSIAN, same, wait_for
from tests.wire import request, response_on, responses_until_closed, start_request


def refuses_connections(server):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", server.port)) == errno.ECONNREFUSED


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_the_requests_in_flight(serve, workers):
    server, body = serve(workers=workers), dumps(FRAUD).encode()
    with start_request(server, body) as connection:
        server.process.terminate()
        wait_for(lambda: "Waiting for connections to close" in server.log)
        wait_for(lambda: refuses_connections(server), 5)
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
        "from uvicorn.protocols.http.zttp_impl import ZttpProtocol as Protocol\n"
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


@pytest.mark.parametrize("logged", [False, True])
def test_in_one_group_each_request_gets_its_own_answer_or_fault(serve, logged):
    server = serve(**{"database": "sqlite:///log.db"} if logged else {})
    model = fraudscore.load(GAUSSIAN)
    rows = [FRAUD | {"id": i, "V1": (i, "text", i / 7, 1e300, i)[i % 5]} for i in range(60)]
    with ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in rows]
        for connection in connections:  # So that the server has accepted each one.
            connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
            response_on(connection)
        # Stopped, the server finds all the requests at once. Some clients have left by then.
        server.process.send_signal(signal.SIGSTOP)
        for connection, row in zip(connections, rows, strict=True):
            connection.sendall(request(dumps(row)))
        for connection in connections[::4]:
            connection.close()
        server.process.send_signal(signal.SIGCONT)
        for i in (i for i in range(60) if i % 4):
            status, answer = response_on(connections[i])
            if i % 5 in (1, 3):
                assert status == 422
                assert ("overflows" in answer["detail"][0]["msg"]) == (i % 5 == 3)
            else:
                expected = model.log2_ratio([rows[i][name] for name in model.features])
                assert (answer["id"], "logged" in answer) == (i, logged)
                assert same([answer["log2_ratio"]], expected)


def test_pipelined_answers_large_and_small_come_whole_and_in_order(server):
    rows = [FRAUD | {"id": i} for i in range(2003)]
    with server.connect() as connection:
        connection.sendall(
            request(dumps(rows[0]))
            + request(dumps(rows[1:-2]), "/score/batch")
            + request(dumps(rows[-2]))
            + request(dumps(rows[-1]), headers="Connection: close\r\n")
        )
        received = b"".join(iter(lambda: connection.recv(2**16), b""))
    assert received.count(b"HTTP/1.1 200") == 4
    assert list(map(int, re.findall(rb'"id":(\d+)', received))) == list(range(2003))


def test_large_bodies_that_were_refused_are_not_kept(serve):
    server, padding = serve(), " " * 12 * 2**20
    for _ in range(15):
        for path, body in (
            ("/score", dumps(FRAUD | {"V1": 1e300})),
            ("/score", dumps(FRAUD | {"V1": "text"})),
            ("/score/batch", dumps([FRAUD, {}])),
            ("/v2/models/fraudscore/infer", '{"inputs": 1}'),
        ):
            assert server.post(path, content=body + padding).status_code in (400, 422)
    assert server.processes()[0].memory_info().rss < 200 * 2**20


def test_a_worker_that_is_killed_during_a_ping_does_not_hold_up_the_stop(serve):
    server = serve(workers=2)
    parent, *children = server.processes()
    worker = next(child for child in children if "spawn_main" in " ".join(child.cmdline()))
    worker.suspend()
    # The parent pings twice a second, so it is waiting for this worker once it stops waking.
    wakings = []

    def is_waiting():
        wakings.append(parent.num_ctx_switches().voluntary)
        return wakings[-50:] == [wakings[-1]] * 50

    wait_for(is_waiting)
    worker.kill()
    server.process.terminate()
    assert server.process.wait(20) == 0


@pytest.mark.parametrize(("after", "before"), [(b"\r\n", b""), (b"", b"\r\n")])
@pytest.mark.parametrize("padding", [0, 20_000])
def test_an_empty_line_between_requests_is_ignored(server, after, before, padding):
    with server.connect() as connection:
        for _ in range(3):
            connection.sendall(before + request(dumps(FRAUD) + " " * padding) + after)
            assert response_on(connection)[0] == 200


def test_a_target_may_be_a_whole_url(server):
    with server.connect() as connection:
        connection.sendall(request(dumps(FRAUD), f"{server.url}/score?threshold=1e9"))
        status, answer = response_on(connection)
    assert (status, answer["label"]) == (200, 0)


def test_a_head_that_is_too_large_is_told_the_limits(server):
    with server.connect() as connection:
        connection.sendall(request("{}", headers=f"Cookie: {'c' * 20_000}\r\n"))
        ((status, text),) = responses_until_closed(connection)
    assert status == 400
    assert b"16 KiB in a line" in text


def test_a_client_that_sends_all_before_it_reads_gets_its_refusal(serve):
    server = serve(api_key="key")
    for key, size, status in (("wrong", 5, 401), ("key", 17, 413)):
        headers = {"Connection": "close", "Authorization": f"Bearer {key}"}  # As urllib sends.
        with closing(HTTPConnection("127.0.0.1", server.port, timeout=30)) as client:
            client.request("POST", "/score/batch", bytes(size * 2**20), headers)
            assert client.getresponse().status == status
