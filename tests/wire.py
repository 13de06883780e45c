"""HTTP as bytes on a socket, for tests that no client library would let through."""

import re
from contextlib import closing, suppress
from http.client import HTTPResponse
from json import loads


def request(body, path="/score", headers=""):
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


def start_request(server, body):
    """A request whose handler is known to be waiting for the body."""
    connection = server.connect()
    connection.sendall(request(body.decode(), headers="Expect: 100-continue\r\n")[: -len(body)])
    assert b"100 Continue" in connection.recv(100)
    connection.sendall(body[:9])
    return connection


def response_on(connection):
    with closing(HTTPResponse(connection)) as response:
        response.begin()
        return response.status, loads(response.read())


def responses_until_closed(connection):
    """The status and body of each final response."""
    received = bytearray()
    with suppress(ConnectionResetError):
        while data := connection.recv(2**16):
            received += data
    _, *parts = re.split(rb"(?s)HTTP/1\.1 (\d{3}) .*?\r\n\r\n", bytes(received))
    pairs = zip(map(int, parts[::2]), parts[1::2], strict=True)
    return [(status, body) for status, body in pairs if status != 100]
