import re
import signal
import socket
from contextlib import ExitStack
from json import dumps

import pytest

import fraudscore
from tests.support import FRAUD, GAUSSIAN, same, wait_for
from tests.wire import request, response_on, start_request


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
