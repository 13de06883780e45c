import os
import signal
from typing import NamedTuple

import pytest
from hypothesis import settings

from fraudscore.cli.main import main
from fraudscore.store.promotion import Store
from tests.bucket import S3, find_weed
from tests.postgres import Postgres, find_pg_ctl
from tests.support import LocalStore, Server
from tests.versions import ARTIFACTS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


SLOW_FIXTURES = {"serve", "server", "need", "cluster", "checkout", "database"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is quick unless it needs another process or program, or is marked slow."""
    for item in items:
        if SLOW_FIXTURES.isdisjoint(item.fixturenames) and not item.get_closest_marker("slow"):
            item.add_marker("quick")


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def need():
    """Skip where a system program is missing. In CI that is a failure."""

    def check(found, name):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
        return found

    return check


@pytest.fixture(scope="session")
def lightgbm(need):
    try:
        import lightgbm
    except OSError:
        lightgbm = None
    return need(lightgbm, "the OpenMP runtime (libgomp1) for LightGBM")


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """The command, in this process and in an empty directory. It must end with `status`."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("FRAUDSCORE_")]:
        monkeypatch.delenv(name)

    def command(*arguments, status=0):
        handler = signal.getsignal(signal.SIGTERM)
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        signal.signal(signal.SIGTERM, handler)
        result = Result(code, *capfd.readouterr())
        assert code == status, result.err
        return result

    return command


@pytest.fixture
def store(tmp_path):
    """The default store of `run` and `serve`, with three versions of which the first is live."""
    store = LocalStore(tmp_path / "models")
    for data in ARTIFACTS:
        store.add(data)
    return store


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(*options, **settings):
        servers.append(Server(tmp_path, *options, **settings))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
        assert "Traceback" not in server.log, server.log


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A service with default settings, for tests that change nothing."""
    server = Server(tmp_path_factory.mktemp("server"))
    yield server
    server.stop()
    assert "Traceback" not in server.log, server.log


@pytest.fixture(scope="session")
def postgres(need):
    need(find_pg_ctl(), "PostgreSQL")
    postgres = Postgres()
    yield postgres
    postgres.remove()


@pytest.fixture(scope="session")
def s3(need, tmp_path_factory):
    need(find_weed(), "SeaweedFS")
    s3 = S3(tmp_path_factory.mktemp("s3"))
    yield s3
    s3.stop()


@pytest.fixture
def bucket(s3, monkeypatch):
    """The URL of a new, empty store. This process and its children are given its keys alone."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    return s3.new_store()


@pytest.fixture
def remote(bucket):
    """As `store`, but in a bucket."""
    store = Store(bucket)
    for data in ARTIFACTS:
        store.add(data)
    return store


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The URL of a new, empty database."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/log.db"
    return request.getfixturevalue("postgres").new_database()
