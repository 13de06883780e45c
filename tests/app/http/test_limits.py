"""No client can hold a worker's memory, connections or time beyond their limits."""

import signal
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from json import dumps

import pytest

from app.errors import BusyError
from app.http.budget import Budget, Claim
from tests.support import BIN, FRAUD, wait_for
from tests.wire import request, response_on, responses_until_closed

SINGLE = request(dumps(FRAUD))
EXPLAINED = request(dumps([FRAUD] * 10_000), "/score/batch?explain=true")
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


def megabytes(server):
    return server.processes()[0].memory_info().rss / 2**20


def still_serves(server):
    return server.post("/score", json=FRAUD).is_success and server.get("/healthz").is_success


def test_large_claims_leave_room_for_small_ones_and_give_back_what_they_took():
    budget = Budget(2**24)
    huge, second, small = Claim(budget), Claim(budget), Claim(budget)
    huge.admit(2**30)
    second.add(2**20)
    with pytest.raises(BusyError):
        second.add(2**22)
    small.admit(500)
    huge.release()
    small.release()
    assert all(share.free == share.size for share in (budget.large, budget.small))


@pytest.mark.parametrize(
    "sent", [b"", SINGLE[:30], request("{}", "/nowhere")[:-1]], ids=["silent", "head", "refused"]
)
def test_a_client_that_stops_sending_is_cut_off(serve, sent):
    server = serve(body_timeout=0.2)
    with server.connect() as connection:
        connection.sendall(sent)
        statuses = [status for status, _ in responses_until_closed(connection)]
    assert statuses == [404] * (b"nowhere" in sent)
    assert server.metric("connections_dropped_total") == 1


def test_an_idle_connection_lasts_for_keep_alive_whatever_its_last_answer(serve):
    server = serve(body_timeout=0.2)
    with server.connect() as scored, server.connect() as refused:
        scored.sendall(SINGLE)
        refused.sendall(request("{}", "/nowhere")[:-1])
        assert (response_on(scored)[0], response_on(refused)[0]) == (200, 404)
        refused.sendall(b"}")
        for _ in range(2):  # The shorter limit passes twice.
            with server.connect() as silent:
                assert responses_until_closed(silent) == []
        for connection in (scored, refused):
            connection.sendall(SINGLE)
            assert response_on(connection)[0] == 200
    with serve(keep_alive=0.2).connect() as connection:
        connection.sendall(SINGLE)
        assert len(responses_until_closed(connection)) == 1


def test_silent_connections_cannot_use_up_the_file_descriptors(serve):
    limited = (
        "import os, resource, sys; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256));"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    command = (sys.executable, "-c", limited, BIN / "fraudscore", "serve")
    server = serve(command=command, body_timeout=600)
    with ExitStack() as stack:
        for n in range(600):
            stack.enter_context(server.connect()).sendall((b"", SINGLE[:30], SINGLE[:-9])[n % 3])
        with server.connect() as connection:
            connection.sendall(HEALTH)
            assert response_on(connection)[0] == 200


def test_endless_headers_are_refused(server):
    with server.connect() as connection:
        with suppress(ConnectionError):
            connection.sendall(HEALTH[:-2] + b"A: %b\r\n" % (b"a" * 1000) * 10_000)
        assert [status for status, _ in responses_until_closed(connection)] == [400]


@pytest.mark.parametrize(
    "sent",
    [
        HEALTH[:-2] + b"A: %b\r\n" % (b"a" * 1000) * 250,
        request(" " * 250_000, "/score/batch")[:-1],
        request(" " * 250_000, "/nowhere")[:-1],
        request(" " * 250_000, "/score/batch"),
        HEALTH + b"?" * 250_000,
    ],
    ids=["large head", "unfinished body", "unwanted body", "invalid body", "rubbish"],
)
def test_a_closed_connection_gives_back_its_memory_at_once(serve, sent):
    server = serve()
    before = most = megabytes(server)
    for _ in range(300):
        with server.connect() as connection, suppress(OSError):
            connection.sendall(sent)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(2**16):
                pass
        most = max(most, megabytes(server))
    assert most - before < 15


@pytest.mark.parametrize(
    "sent",
    [SINGLE, HEALTH, request("[]" + " " * 10**5, "/score/batch")],
    ids=["single", "health", "batch"],
)
def test_a_client_that_pipelines_and_never_reads_is_held_back_and_cut_off(serve, sent):
    server = serve(body_timeout=0.5)
    before = megabytes(server)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        connection.settimeout(60)
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(request(dumps([FRAUD] * 2500), "/score/batch?explain=true"))
        with pytest.raises(ConnectionError):
            connection.sendall(sent * (2**27 // len(sent)))
    assert megabytes(server) < before + 40
    assert still_serves(server)


def test_a_long_pipeline_is_answered_in_full(server):
    sent = (request("[]" + " " * 10**5, "/score/batch") + SINGLE * 9) * 200
    with server.connect() as connection, ThreadPoolExecutor() as pool:
        answers = pool.submit(responses_until_closed, connection)
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        assert [status for status, _ in answers.result()] == [200] * 2000


def test_a_client_that_half_closes_gets_its_answers(serve):
    server = serve(database="sqlite:///log.db")
    batch = request(dumps([FRAUD]), "/score/batch")
    for sent, answers in ((SINGLE, 1), (batch, 1), (SINGLE + batch + SINGLE[:-1], 2)):
        with server.connect() as connection:
            connection.sendall(sent)
            connection.shutdown(socket.SHUT_WR)
            assert [status for status, _ in responses_until_closed(connection)] == [200] * answers


def test_batches_past_the_budget_are_refused_while_single_requests_go_on(serve):
    server, body = serve(request_memory=64), (dumps([FRAUD]) + " " * 15 * 2**20).encode()
    before = megabytes(server)
    with ThreadPoolExecutor(32) as pool:
        sent = [pool.submit(server.post, "/score/batch", content=body) for _ in range(32)]
        assert still_serves(server)
    responses = [future.result() for future in sent]
    assert {response.status_code for response in responses} == {200, 503}
    assert {r.headers["Retry-After"] for r in responses if r.status_code == 503} == {"1"}
    assert megabytes(server) < before + 128
    assert server.post("/score/batch", content=body).status_code == 200


def test_unread_answers_count_against_the_budget_until_their_clients_leave(serve):
    server, statuses = serve(request_memory=128, body_timeout=600), []
    with ExitStack() as stack:
        for _ in range(6):
            (connection := stack.enter_context(server.connect())).sendall(EXPLAINED)
            statuses.append(connection.recv(12)[-3:])
        assert (statuses[0], statuses[-1]) == (b"200", b"503")
        assert still_serves(server)
    rows = [FRAUD] * 10_000
    wait_for(lambda: server.post("/score/batch?explain=true", json=rows).is_success)


def test_idle_connections_do_not_keep_their_large_answers(serve):
    server, sizes = serve(), []
    with ExitStack() as stack:
        for _ in range(8):
            (connection := stack.enter_context(server.connect())).sendall(EXPLAINED)
            assert response_on(connection)[0] == 200
            sizes.append(megabytes(server))
    assert sizes[-1] < sizes[1] + 40


def test_single_requests_past_the_budget_are_refused_and_the_room_comes_back(serve):
    server = serve(request_memory=1)  # Room for eight.
    with ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(20)]
        for connection in connections:
            connection.sendall(HEALTH)
            response_on(connection)
        for _ in range(2):
            server.process.send_signal(signal.SIGSTOP)
            wait_for(lambda: server.processes()[0].status() == "stopped")
            for connection in connections:
                connection.sendall(SINGLE)
            server.process.send_signal(signal.SIGCONT)
            assert Counter(response_on(c)[0] for c in connections) == {200: 8, 503: 12}
    assert server.metric("requests_total", status="503") == 24
