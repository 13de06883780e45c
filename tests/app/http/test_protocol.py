"""`fraudscore serve` answers exactly as plain uvicorn does, and every usual client can score."""

import gzip
import shutil
import socket
import subprocess
import zlib
from contextlib import suppress
from itertools import pairwise
from json import dumps, loads

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from app.http.connection import LARGE_HEAD
from tests.support import BIN, FRAUD, GAUSSIAN, LEGITIMATE, Server
from tests.wire import request, response_on, responses_until_closed

KEY = "Authorization: Bearer key\r\n"
LAST = b"GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
PACKERS = {"": bytes, "identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress}
PLAIN = request(dumps(FRAUD), headers=KEY)
INFER = "/v2/models/fraudscore/infer"
TENSOR = dumps({"inputs": [{"name": "x", "datatype": "FP64", "shape": [1, 28], "data": [1] * 28}]})
OTHERS = [request(dumps([FRAUD]), "/score/batch", KEY), request(TENSOR, INFER, KEY)]


def mostly(usual, *others):
    return st.sampled_from([usual] * 2 * len(others) + list(others))


bodies = mostly(
    dumps(FRAUD),
    dumps(LEGITIMATE | {"id": "é"}),
    dumps(FRAUD | {"V1": 1e300}),
    dumps(FRAUD | {"V2": "text"}),
    dumps(FRAUD) + " " * 20_000,
    dumps([FRAUD] * 300),
    dumps([FRAUD, LEGITIMATE]),
    TENSOR,
    dumps(FRAUD)[:-9],
    "",
).map(str.encode)
lines = mostly(
    "POST /score HTTP/1.1",
    "POST /score?threshold=3000&explain=true HTTP/1.1",
    "POST /score?unknown HTTP/1.1",
    "POST /score?é HTTP/1.1",
    "POST /sc%6Fre HTTP/1.1",
    "POST /score/ HTTP/1.1",
    "POST /score/batch HTTP/1.1",
    f"POST {INFER} HTTP/1.1",
    f"POST /v2/models/fraudscore/versions/{GAUSSIAN.name.partition('.')[0]}/infer HTTP/1.1",
    "POST /v2/models/fraudscore/versions/other/infer HTTP/1.1",
    "POST /v2/models/other/infer HTTP/1.1",
    "POST /v2/models/fr%61udscore/infer HTTP/1.1",
    "POST /score HTTP/1.0",
    "GET /score HTTP/1.1",
    "HEAD /score HTTP/1.1",
    "GET /readyz HTTP/1.1",
)
keys = mostly(KEY, KEY.lower(), "", KEY.replace("key", "kez"), "Authorization: Basic a\r\n" + KEY)
extras = mostly(
    "",
    "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n",
    "Expect: 100-continue\r\n",
    "Connection: close\r\n",
    "Content-Encoding: br\r\n",
    "Content-Encoding: gzip\r\n",
    "Content-Length: 1\r\n",
    f"Cookie: {'c' * 20_000}\r\n",
)


@st.composite
def requests(draw):
    head = f"{draw(lines)}\r\nHost: x\r\n{draw(keys)}{draw(extras)}".encode()
    if draw(mostly(False, True, False)):
        at = draw(st.integers(0, 30))
        head = head[:at] + draw(st.binary(max_size=3)) + head[at + draw(st.integers(0, 3)) :]
    encoding = draw(mostly(*PACKERS))
    body = PACKERS[encoding](draw(bodies))
    head += f"Content-Encoding: {encoding}\r\n".encode() * bool(encoding)
    if size := draw(mostly(0, 333, 2**16)):
        chunks = [body[at : at + size] for at in range(0, len(body), size)] + [b""]
        body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
        return head + b"Transfer-Encoding: chunked\r\n\r\n" + body
    return head + b"Content-Length: %d\r\n\r\n" % len(body) + body


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    plain = (BIN / "uvicorn", "app.main:app", "--no-access-log")
    servers = [
        Server(tmp_path_factory.mktemp("server"), api_key="key", **options)
        for options in ({}, {"command": plain})
    ]
    yield servers
    for server in servers:
        server.stop()
    assert "Traceback" not in servers[0].log, servers[0].log


def exchange(server, stream, cuts):
    edges = sorted({0, len(stream), *(cut % len(stream) for cut in cuts)})
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(ConnectionError):
            for start, end in pairwise(edges):
                connection.sendall(stream[start:end])
                server.get("/healthz")  # So that this piece is read before the next is sent.
        return responses_until_closed(connection)


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(requests(), max_size=4), st.lists(st.integers(0, 3000), max_size=4))
@example([*OTHERS, request("[1]", "/score/batch", KEY), request("{}", INFER, KEY), PLAIN], [])
@example([request(dumps([dict.fromkeys(FRAUD, 1)] * 50), "/score/batch?explain=true", KEY)], [])
@example(
    [PLAIN, PLAIN.split(b"Content-Length")[0] + b"Transfer-Encoding: chunked\r\n\r\nx\r\n"], []
)
def test_any_requests_get_the_answers_that_plain_uvicorn_gives(both, sent, cuts):
    ours, plain = (exchange(server, b"".join(sent) + LAST, cuts) for server in both)
    assert [(status, body.removesuffix(LARGE_HEAD.encode())) for status, body in ours] == plain
    assert ours or sent[0].startswith(b"HEAD")


@pytest.mark.slow
def test_a_request_may_be_split_at_every_byte(both):
    expected = exchange(both[1], PLAIN * 2 + LAST, [])
    assert [status for status, _ in expected] == [200] * 3
    for cut in range(len(PLAIN) + 2):
        assert exchange(both[0], PLAIN * 2 + LAST, [cut]) == expected


def test_plain_requests_skip_asgi_even_after_a_health_check(serve, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from app.http.endpoint import Endpoint\nEndpoint.__call__ = lambda *_: print('by ASGI')\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with serve(api_key="key").connect() as connection:
        for sent in (PLAIN, b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n", PLAIN, *OTHERS):
            connection.sendall(sent)
            assert response_on(connection)[0] == 200


def test_a_crash_is_answered_alike_and_counted_on_every_path(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "from app.runtime.pipeline import Pipeline\nPipeline.run = lambda *_: 1 / 0\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    server = Server(tmp_path)
    try:
        for sent in (PLAIN, request(dumps(FRAUD) + " " * 20_000), request("[]", "/score/batch")):
            assert exchange(server, sent + LAST, [])[0] == (500, b"Internal Server Error")
        assert server.metric("requests_total", status="500") == 3
        assert server.log.count("ZeroDivisionError") == 3
    finally:
        server.stop()


def test_an_http_1_0_client_that_asks_to_keep_alive_is_not_left_waiting(server):
    sent = request(dumps(FRAUD), headers="Connection: keep-alive\r\n").replace(b"1.1\r", b"1.0\r")
    assert [status for status, _ in exchange(server, sent, [])] == [200]


JAVA = """
import java.net.URI;
import java.net.http.*;
class Client {
    public static void main(String[] a) throws Exception {
        var client = HttpClient.newHttpClient();
        var request = HttpRequest.newBuilder(URI.create(a[0]))
            .POST(HttpRequest.BodyPublishers.ofString(a[1])).build();
        for (int i = 0; i < 2; i++)
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""
NODE = """
const [, url, body] = process.argv;
for (const _ of [1, 2]) console.log(await (await fetch(url, {method: "POST", body})).text());
"""


@pytest.mark.parametrize("program", ["java", "node", "curl"])
def test_other_languages_clients_score_with_their_defaults(server, need, tmp_path, program):
    url, body = f"{server.url}/score", dumps(FRAUD)
    (tmp_path / "Client.java").write_text(JAVA)
    arguments = {
        "java": ["Client.java", url, body],
        "node": ["--input-type=module", "--eval", NODE, url, body],
        "curl": ["-s", "--noproxy", "*", "--http2", "-w", "\n", "-d", body, url, url],
    }[program]
    command = [need(shutil.which(program), program), *arguments]
    output = subprocess.check_output(command, cwd=tmp_path, timeout=60)
    expected = server.post("/score", json=FRAUD).json()
    assert list(map(loads, output.splitlines())) == [expected] * 2
    assert "upgrade" not in server.log
