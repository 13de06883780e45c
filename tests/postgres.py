"""A real PostgreSQL server of our own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg

from tests.support import free_port

PASSWORD = "database-secret"


def find_pg_ctl():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    return found[-1] if found else shutil.which("pg_ctl")


class Postgres:
    def __init__(self):
        self.port, self._databases = free_port(), 0
        self._directory = Path(tempfile.mkdtemp(prefix="fraudscore-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self._directory, self._user)
        self._control(
            "initdb", "-o", "--username=fraudscore --auth=trust --encoding=UTF8 --no-sync"
        )
        self.start()

    def _control(self, *arguments):
        command = [find_pg_ctl(), "-D", self._directory / "data", *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._directory}"
        self._control("start", "-l", self._directory / "log", "-o", options)

    def stop(self):
        self._control("stop", "-m", "immediate")

    def processes(self):
        parent = psutil.Process(
            int((self._directory / "data/postmaster.pid").read_text().split()[0])
        )
        return [parent, *parent.children()]

    def new_database(self):
        self._databases += 1
        server = f"postgresql://fraudscore:{PASSWORD}@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE log{self._databases}")
        return f"{server}/log{self._databases}"

    def remove(self):
        self.stop()
        shutil.rmtree(self._directory)
