"""Logs as release 0.1.0 wrote them, on both databases."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fraudscore.log import schema
from fraudscore.log.database import Database
from tests.support import ADMIN, BIN, FORMATS, wait_for

EXPORT = ["export", "--settled", "0", "--blocked", "paid", "--database"]
EXPORTED = "id,a,b,Amount,Class\nretried,0.5,0.25,9.99,0\nmissed,-1.0,0.0,,1\n"


def execute(url, script):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(script)


@pytest.fixture
def old_log(database):
    execute(database, (FORMATS / f"log-1.{database.split(':')[0]}.sql").read_text())
    return database


def test_a_log_of_schema_1_opens_whole_and_becomes_like_a_new_one(old_log, run):
    assert run(*EXPORT, old_log).out == EXPORTED
    with closing(Database(old_log)) as log, log.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        assert connection.scalars(sa.select(schema.schema_version)).all() == [schema.VERSION]


def test_a_service_carries_on_with_an_old_store_and_log(old_log, serve):
    server = serve(
        models=FORMATS / "store-1", database=old_log, database_wait=20, admin_token="admin-secret"
    )
    assert server.post("/score", json={"id": "early", "a": 1, "b": 2}).json()["logged"]
    listed = server.get("/decisions", headers=ADMIN).json()
    assert [(row["id"], row["fraud"], row["features"]) for row in listed] == [
        ("early", True, {"a": 1, "b": 2}),
        ("missed", True, {"a": -1, "b": 0}),
        ("retried", None, {"a": 0.5, "b": 0.25}),
    ]


def test_processes_that_start_together_all_find_the_log_migrated(old_log):
    command = [BIN / "fraudscore", *EXPORT, old_log]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(6)]
    assert [process.communicate()[0] for process in processes] == [EXPORTED] * 6


def test_a_migration_that_must_wait_for_a_reader_lets_old_replicas_write(postgres):
    url = postgres.new_database()
    execute(url, (FORMATS / "log-1.postgresql.sql").read_text())
    with psycopg.connect(url) as reader, psycopg.connect(url, autocommit=True) as writer:
        reader.execute("SELECT * FROM fraudscore_decisions")
        process = subprocess.Popen([BIN / "fraudscore", "migrate", "--database", url])
        wait_for(lambda: writer.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        writer.execute("SET statement_timeout = 10000")
        writer.execute("UPDATE fraudscore_decisions SET amount = 1")
        assert process.poll() is None
    assert process.wait() == 0


def test_a_migration_that_is_killed_before_it_commits_changes_nothing(old_log, run):
    dying = (
        "import os, sys\n"
        "from fraudscore.log import database, migrations\n"
        "upgrade = migrations.upgrade\n"
        "migrations.upgrade = lambda *given: (upgrade(*given), os.kill(os.getpid(), 9))\n"
        "database.Database(sys.argv[1]).transaction().__enter__()"
    )
    assert subprocess.run([sys.executable, "-c", dying, old_log]).returncode == -9
    with pytest.raises((sqlite3.Error, psycopg.Error), match="inputs"):
        execute(old_log, "SELECT inputs FROM fraudscore_versions")
    assert run(*EXPORT, old_log).out == EXPORTED


def test_a_block_that_a_later_decision_hid_in_schema_1_counts_again(old_log, run):
    execute(old_log, "UPDATE fraudscore_decisions SET decision = 'block' WHERE decision = 'review'")
    assert "1 blocked" in run("export", "--settled", 0, "--database", old_log, status=1).err


def test_migrate_restores_a_block_that_an_old_replica_hid_after_the_migration(old_log, run):
    assert "Restored" not in run("migrate", "--database", old_log).out
    execute(old_log, "UPDATE fraudscore_decisions SET decision = 'block' WHERE decision = 'review'")
    assert run("export", "--settled", 0, "--database", old_log).out == EXPORTED
    assert "Restored 1 " in run("migrate", "--database", old_log).out
    assert "1 blocked" in run("export", "--settled", 0, "--database", old_log, status=1).err
    assert "Restored" not in run("migrate", "--database", old_log).out
