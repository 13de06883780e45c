"""Real PostgreSQL servers and PgBouncers of our own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg

from tests.support import free_port, wait_for

PASSWORD = "database-secret"
_USER = "nobody" if os.geteuid() == 0 else None  # Both refuse to run as root.


def find_pg_ctl():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return found[-1] if found else shutil.which("pg_ctl")


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")


class Postgres:
    def __init__(self, standby_of=None):
        self.port, self._databases = free_port(), 0
        self.directory = Path(tempfile.mkdtemp(prefix="fraudscore-postgres-"))
        if _USER:
            shutil.chown(self.directory, _USER)
        if standby_of:
            copy = [Path(find_pg_ctl()).with_name("pg_basebackup"), "-D", self.directory / "data"]
            copy += ["-R", "--no-sync", "-c", "fast", "-U", "fraudscore", "-h", "127.0.0.1"]
            subprocess.run([*copy, "-p", str(standby_of.port)], user=_USER, cwd="/", check=True)
        else:
            options = "--username=fraudscore --auth=trust --encoding=UTF8 --no-sync"
            self._control("initdb", "-o", options)
        self.start()

    def promote(self):
        self._control("promote")

    def _control(self, *arguments):
        command = [find_pg_ctl(), "-D", self.directory / "data", *arguments]
        subprocess.run(command, user=_USER, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.directory}"
        self._control("start", "-l", self.directory / "log", "-o", options)

    def stop(self):
        self._control("stop", "-m", "immediate")

    def processes(self):
        parent = psutil.Process(
            int((self.directory / "data/postmaster.pid").read_text().split()[0])
        )
        return [parent, *parent.children()]

    def new_database(self):
        self._databases += 1
        server = f"postgresql://fraudscore:{PASSWORD}@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE log{self._databases}")
        return f"{server}/log{self._databases}"

    def remove(self):
        if (self.directory / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.directory)


class PgBouncer:
    """Transaction pooling in front of one database, with few sessions for many clients."""

    def __init__(self, postgres, url):
        port = free_port()
        self.url = url.replace(f":{postgres.port}/", f":{port}/")
        settings = postgres.directory / f"pgbouncer-{port}.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=fraudscore\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\n"
        )
        self._process = subprocess.Popen([find_pgbouncer(), "-q", settings], user=_USER, cwd="/")
        wait_for(self._answers)

    def _answers(self):
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True

    def stop(self):
        self._process.terminate()
        self._process.wait()
