"""The decision log in a SQLite file, which several threads and processes may share.

Up to version 3.51.2, SQLite can corrupt a file if one connection commits while another starts a
checkpoint (https://sqlite.org/wal.html#walresetbug). SQLite's own write lock does not prevent that,
because a commit releases it before it runs the checkpoint. So writers also take turns at a lock
file, and hold it until their commit has returned.
"""

import fcntl
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from fraudscore.errors import DatabaseError

Insert = sqlite.Insert

logger = logging.getLogger("fraudscore")


class File:
    """The SQLite database at a path, even after another file has taken the place of the first."""

    def __init__(self, url: sa.URL, *, create: bool) -> None:
        self._path, self._create = Path(str(url.database)).resolve(), create
        self._parts = [Path(f"{self._path}{suffix}") for suffix in ("", "-wal", "-shm")]
        self._opened: list[int | None] = []  # The inode of each part.
        self._anchor: sqlite3.Connection | None = None  # Reaches those inodes, wherever they go.
        # Parameters are feature values, and must stay out of error messages.
        self.engine = sa.create_engine(
            url.set(database=str(self._path)), hide_parameters=True, pool_timeout=2
        )
        sa.event.listen(self.engine, "connect", _configure)

    def insert(self, table: sa.Table, columns: Sequence[str]) -> Insert:
        return sqlite.insert(table)

    def bulk(self, statement: Insert, names: Sequence[str]) -> Callable[..., Any]:
        """The rows go straight to the driver, which takes half the time."""
        compiled = statement.compile(self.engine, column_keys=list(names))
        places = [names.index(name) for name in compiled.positiontup or ()]
        return lambda connection, *columns: _driver(connection).executemany(
            compiled.string, zip(*(columns[place] for place in places), strict=True)
        )

    def finder(self, query: sa.Select[Any], column: sa.Column[Any]) -> Callable[..., Any]:
        """The list goes as one JSON array, so that the statement is prepared only once."""
        text = query.where(in_json(column, sa.bindparam("list"))).compile(self.engine).string
        return lambda connection, keys: (
            _driver(connection).execute(text, [msgspec.json.encode(keys).decode()]).fetchall()
        )

    @contextmanager
    def writing(self, patience: float) -> Iterator[sa.Connection]:
        with self._turn():
            if self._moved():
                raise DatabaseError(f"{self._path} was moved while a change waited for its turn")
            with self.engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    def migrating(self) -> AbstractContextManager[sa.Connection]:
        return self.writing(0)

    def reopen(self) -> bool:
        """Open the file that is at the path now, unless it is open. Says whether it did."""
        if not self._moved():
            return False
        if not (self._create or os.path.exists(self._path)):
            raise DatabaseError(f"there is no decision log at {self._path}")
        with self._turn():
            try:
                if self._moved():  # Another thread may have come first.
                    self._release()
                    self._open()
            except OSError as error:
                raise DatabaseError(f"cannot open {error.filename}: {error.strerror}") from None
        return True

    def close(self) -> None:
        if self._anchor and self._moved() and self._path.parent.exists():
            with self._turn():
                self._release()
        self.engine.dispose()
        if self._anchor:
            self._anchor.close()
        self._anchor, self._opened = None, []

    def _open(self) -> None:
        if not self._path.exists():
            for leftover in self._parts[1:]:
                leftover.unlink(missing_ok=True)
            self._path.touch(0o600)  # It holds payments, so others may not read it.
        if os.geteuid() == 0:  # As SQLite does for its own files, or root would lock the owner out.
            owner = self._path.stat()
            os.chown(f"{self._path}-lock", owner.st_uid, owner.st_gid)
        with ExitStack() as on_error:
            anchor = sqlite3.connect(self._path, check_same_thread=False)
            on_error.callback(anchor.close)
            _configure(anchor)
            anchor.execute("PRAGMA schema_version").fetchall()  # A first read makes the parts.
            on_error.pop_all()
        self._anchor, self._opened = anchor, self._inodes()

    def _release(self) -> None:
        """Leave a file that was moved or removed, with all that was committed to it inside it."""
        if self._anchor is None:
            return
        logger.warning("%s was moved or removed; the log continues at that path", self._path)
        with closing(self._anchor) as anchor:
            # The newest commits are still in the write-ahead log, which kept its old name. The
            # next file must not inherit it.
            found, opened = self._inodes(), self._opened
            self._anchor, self._opened = None, []
            try:
                anchor.execute("PRAGMA wal_checkpoint(FULL)")
            finally:
                for i in (1, 2):
                    if found[i] == opened[i]:
                        self._parts[i].unlink(missing_ok=True)
                self.engine.dispose()

    def _moved(self) -> bool:
        return self._inodes() != self._opened

    def _inodes(self) -> list[int | None]:
        return [_inode(part) for part in self._parts]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            lock = os.open(f"{self._path}-lock", os.O_RDONLY | os.O_CREAT, 0o600)
        except OSError as error:
            raise DatabaseError(f"cannot create {error.filename}: {error.strerror}") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)


def in_json(column: sa.Column[Any], array: object) -> sa.ColumnElement[bool]:
    return column.in_(sa.select(sa.column("value")).select_from(sa.func.json_each(array)))


def _driver(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection


def _inode(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _configure(connection: Any, _record: Any = None) -> None:
    # With a write-ahead log, readers and the writer do not wait for each other.
    for setting in ("journal_mode = WAL", "synchronous = FULL", "journal_size_limit = 67108864"):
        connection.execute(f"PRAGMA {setting}")
