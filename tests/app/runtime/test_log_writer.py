"""No decision is lost to load, a failover, a pooler, a locked row or a file that moves."""

import fcntl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from fraudscore.log import purging, schema, writing
from fraudscore.log.database import Database
from tests.postgres import PgBouncer, Postgres, find_pg_ctl, find_pgbouncer
from tests.support import LEGITIMATE, wait_for


def pay(server, key):
    return server.post("/score", json=LEGITIMATE | {"id": key}).raise_for_status().json()["logged"]


def batch(server, keys):
    return server.post("/score/batch", json=[LEGITIMATE | {"id": key} for key in keys])


def stored(url):
    with closing(Database(url, create=False)) as log, log.transaction() as connection:
        return sorted(connection.scalars(sa.select(schema.decisions.c.id)))


def test_of_eight_large_batches_at_once_each_is_stored_or_refused_whole(serve, database):
    server = serve(database=database)
    keys = [[f"{i}-{j}" for j in range(10_000)] for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda some: batch(server, some), keys))
    refused = [some for some, reply in zip(keys, replies, strict=True) if reply.status_code == 503]
    assert len(refused) <= 4  # How many overlap, and so fill the worker's memory, is up to chance.
    for some in refused:
        batch(server, some).raise_for_status()
    wait_for(lambda: len(stored(database)) >= 80_000)
    assert stored(database) == sorted(key for some in keys for key in some)


def test_a_full_queue_refuses_batches_before_scoring_and_still_takes_payments(serve, tmp_path):
    program = (
        "import sys; from app.runtime import log_writer as w; from fraudscore.cli.main import main;"
        "w.MAX_PENDING, w.DOWN_SECONDS = 300, 60; main(sys.argv[1:])"
    )
    url = f"sqlite:///{tmp_path}/log.db"
    server = serve(command=(sys.executable, "-c", program, "serve"), database=url)
    wait_for(lambda: pay(server, "first"))
    before = len(stored(url))
    with closing(Database(url)) as log, log.writing():
        assert batch(server, range(300)).status_code == 200
        refused = batch(server, range(300, 600))
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        pay(server, "live")
    assert server.metric("decisions_total") == before + 301
    wait_for(lambda: len(stored(url)) == before + 301)


@pytest.mark.parametrize("hosts", ["{0},{1}", "{1},{0}"])
def test_logging_resumes_after_a_failover(serve, need, request, hosts):
    need(find_pg_ctl(), "PostgreSQL")
    request.addfinalizer((primary := Postgres()).remove)
    url = primary.new_database()
    request.addfinalizer((standby := Postgres(standby_of=primary)).remove)
    addresses = [f"127.0.0.1:{one.port}" for one in (primary, standby)]
    server = serve(database=url.replace(addresses[0], hosts.format(*addresses)))
    wait_for(lambda: pay(server, "before"))
    primary.stop()
    assert not pay(server, "between")
    standby.promote()
    wait_for(lambda: pay(server, "after"), 10)
    assert "after" in stored(url.replace(*addresses))


def test_a_connection_that_cannot_write_is_not_kept(serve, postgres):
    url = postgres.new_database()
    stored_in = url.rpartition("/")[2]
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {stored_in} SET default_transaction_read_only = on")
        server = serve(database=url)
        assert not pay(server, "refused")
        admin.execute(f"ALTER DATABASE {stored_in} RESET default_transaction_read_only")
    wait_for(lambda: pay(server, "after"), 10)


def test_no_decision_is_lost_behind_pgbouncer(serve, postgres, need, request):
    need(find_pgbouncer(), "PgBouncer")
    request.addfinalizer((pooler := PgBouncer(postgres, postgres.new_database())).stop)
    server = serve(database=pooler.url, workers=2, database_wait=20)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda key: pay(server, key), range(400)))
    assert len(stored(pooler.url)) == 400


@pytest.mark.parametrize(
    "lock",
    [
        "SELECT FROM fraudscore_payments FOR UPDATE",
        "INSERT INTO fraudscore_payments (id) VALUES ('new')",
    ],
)
def test_a_locked_row_holds_up_only_its_own_decision(serve, postgres, lock):
    server = serve(database=(url := postgres.new_database()), database_wait=2)
    wait_for(lambda: pay(server, "old"))
    before, keys = len(stored(url)), ["old", "new", *range(30)]
    with psycopg.connect(url) as other:
        other.execute(lock)
        assert not batch(server, keys).json()[0]["logged"]
        assert pay(server, "other")
        wait_for(lambda: len(stored(url)) == before + len(keys), 10)
    wait_for(lambda: len(stored(url)) == before + len(keys) + 1, 10)


def test_purge_runs_beside_outcomes_and_retries_of_the_same_ids(serve, database):
    server, keys = serve(database=database, database_wait=20), [str(i) for i in range(3000)]
    with closing(Database(database)) as log, ThreadPoolExecutor(3) as pool:
        for fraud in (True, False, True):
            batch(server, reversed(keys))
            purged = pool.submit(purging.purge, log, schema.END_OF_TIME)
            reported = pool.submit(writing.report_outcomes, log, dict.fromkeys(keys, fraud))
            assert batch(server, keys).json()[0]["logged"]
            assert purged.result() >= len(keys)
            reported.result()


def test_a_renamed_file_keeps_its_decisions_and_a_new_one_begins(serve, tmp_path):
    url, old = f"sqlite:///{tmp_path}/log.db", f"sqlite:///{tmp_path}/old.db"
    servers = [serve(database=url, database_wait=20) for _ in range(2)]
    assert all(pay(server, "a") for server in servers)
    (tmp_path / "log.db").rename(tmp_path / "old.db")
    assert all(pay(server, "b") for server in servers)
    assert (stored(old), stored(url)) == (["a", "a"], ["b", "b"])
    for pattern in ("log.db", "log.db*"):
        for path in tmp_path.glob(pattern):
            path.unlink()
        assert all(pay(server, pattern) for server in servers)
        assert stored(url) == [pattern] * 2


def test_a_sqlite_writer_keeps_its_turn_while_it_commits(tmp_path):
    """So no other commit can meet its checkpoint, which is what the WAL-reset bug needs."""
    refused = []

    def try_the_lock(_connection):
        with (tmp_path / "log.db-lock").open() as lock, pytest.raises(BlockingIOError) as error:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        refused.append(error)

    with closing(Database(f"sqlite:///{tmp_path}/log.db")) as log, log.writing() as connection:
        sa.event.listen(connection, "commit", try_the_lock)
    assert len(refused) == 1
