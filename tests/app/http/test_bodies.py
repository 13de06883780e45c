"""Compressed bodies."""

import gzip
import zlib
from json import dumps

import pytest

from tests.support import FRAUD

BODY = dumps(FRAUD).encode()
PACKED = gzip.compress(BODY)


def in_members(body):
    return b"".join(gzip.compress(body[at : at + 9000]) for at in range(0, len(body), 9000))


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [("GZIP", gzip.compress), ("x-gzip", in_members), ("deflate", zlib.compress)],
)
def test_a_compressed_body_is_scored_like_a_plain_one(server, encoding, pack):
    rows = [FRAUD | {"V1": i / 7, "id": i} for i in range(10_000)]
    for path, body in (("/score", BODY), ("/score/batch", dumps(rows).encode())):
        response = server.post(path, content=pack(body), headers={"Content-Encoding": encoding})
        assert response.raise_for_status().content == server.post(path, content=body).content


@pytest.mark.parametrize(
    ("encoding", "body", "status", "cause"),
    [
        ("gzip", BODY, 422, "not one whole gzip"),
        ("gzip", PACKED[:-1], 422, "not one whole gzip"),
        ("gzip", PACKED + b"junk", 422, "not one whole gzip"),
        ("gzip", PACKED + PACKED[:-1], 422, "not one whole gzip"),
        ("gzip", gzip.compress(b" " * 2**23) * 3, 413, "16 MiB"),
        ("gzip", gzip.compress(b"") * 1025, 413, "1024 gzip members"),
        ("deflate", PACKED, 422, "not one whole deflate"),
        ("gzip", gzip.compress(BODY + b" " * 2**24), 413, "16 MiB"),
        ("br", BODY, 415, "gzip or deflate"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_body_that_cannot_be_unpacked_is_told_why(server, encoding, body, status, cause):
    response = server.post("/score", content=body, headers={"Content-Encoding": encoding})
    assert response.status_code == status
    assert cause in response.text
