"""Scoring goes on, and `logged` stays true to its word, when the log fails."""

import itertools
import resource
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from fraudscore.log import schema
from fraudscore.log.database import Database
from tests.support import ADMIN, LEGITIMATE, wait_for

TOKEN = {"admin_token": "admin-secret"}


def get(server, path, **parameters):
    return server.get(path, params=parameters, headers=ADMIN).raise_for_status().json()


def pay(server, key, row=LEGITIMATE):
    return server.post("/score", json=row | {"id": key}).raise_for_status().json()["logged"]


def test_whatever_was_answered_as_logged_survives_a_kill(serve, database):
    server, keys, confirmed = serve(database=database, workers=2), itertools.count(), []

    def load():
        with suppress(httpx.TransportError):
            while (key := next(keys)) < 100_000:
                if pay(server, key):
                    confirmed.append(str(key))

    with ThreadPoolExecutor(8) as pool:
        for _ in range(8):
            pool.submit(load)
        try:
            wait_for(lambda: len(confirmed) > 300)
        finally:
            server.kill()
    with closing(Database(database)) as log, log.transaction() as connection:
        assert set(confirmed) <= {row.id for row in connection.execute(schema.decisions.select())}


def scoring_outlasts(server, fail, mend):
    wait_for(lambda: pay(server, "before"))
    failures = server.metric("log_failures_total")
    fail()
    try:
        assert [pay(server, i) for i in range(20)] == [False] * 20
        assert server.metric("log_failures_total") == failures + 20
        assert server.get("/readyz").status_code == 200
    finally:
        mend()
    wait_for(lambda: pay(server, "after"))
    assert get(server, "/decisions/after")["decision"] == "allow"
    assert "database-secret" not in server.log
    assert str(LEGITIMATE["V1"]) not in server.log


def test_scoring_outlasts_postgresql_being_down(serve, postgres):
    scoring_outlasts(
        serve(database=postgres.new_database(), **TOKEN), postgres.stop, postgres.start
    )


def test_scoring_outlasts_postgresql_hanging(serve, postgres):
    def signal_all(action):
        return lambda: [getattr(process, action)() for process in postgres.processes()]

    scoring_outlasts(
        serve(database=postgres.new_database(), **TOKEN),
        signal_all("suspend"),
        signal_all("resume"),
    )


def test_scoring_outlasts_sqlite_being_locked(serve, tmp_path):
    server = serve(database="sqlite:///log.db", **TOKEN)
    with closing(sqlite3.connect(tmp_path / "log.db", isolation_level=None)) as other:
        scoring_outlasts(server, lambda: other.execute("BEGIN IMMEDIATE"), other.rollback)


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_scoring_outlasts_a_full_disk(serve):
    server = serve(database="sqlite:///log.db", **TOKEN)

    def limit(size):
        sizes = size, resource.RLIM_INFINITY
        return lambda: resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, sizes)

    scoring_outlasts(server, limit(4096), limit(resource.RLIM_INFINITY))


def test_a_service_starts_before_its_database(serve, postgres):
    url = postgres.new_database()
    postgres.stop()
    try:
        server = serve(database=url, **TOKEN)
        assert pay(server, "early") is False
        assert server.get("/monitor", headers=ADMIN).status_code == 503
    finally:
        postgres.start()
    wait_for(lambda: pay(server, "late"))
