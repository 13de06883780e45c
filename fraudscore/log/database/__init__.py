"""Connecting to the decision log. All that differs between SQLite and PostgreSQL is below here."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import sqlalchemy as sa

from fraudscore.errors import DatabaseError, FraudscoreError
from fraudscore.log import schema
from fraudscore.log.database import postgresql, sqlite

Insert = postgresql.Insert | sqlite.Insert
Bulk = Callable[..., Any]

MIGRATION_TRIES = 30  # A second apart.


class LockedError(DatabaseError):
    """A row that another transaction holds. The same change may succeed later."""


class Database:
    """A decision log, safe to share between threads.

    It connects when it is first used, and then creates or migrates the tables if need be.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._backend = _backend(url, create=create)
        self._create, self._checked = create, False
        self._claims: dict[sa.Table, Bulk] = {}

    def insert(self, table: sa.Table, columns: Sequence[str] = ()) -> Insert:
        """An INSERT that can take an ON CONFLICT clause.

        With `columns`, it is for `bulk`.
        """
        return self._backend.insert(table, columns)

    def bulk(self, insert: Any, columns: Sequence[str]) -> Bulk:
        """A function of a connection and a list for each column, which inserts the rows in order.

        No key may be in those rows twice.
        """
        return self._backend.bulk(insert, columns)

    def upsert(self, table: sa.Table, columns: Sequence[str]) -> Bulk:
        """Like `bulk`, but it updates the rows that exist. The first column is the key."""
        insert = self.insert(table, columns)
        new = {name: insert.excluded[name] for name in columns[1:]}
        return self.bulk(
            insert.on_conflict_do_update(index_elements=columns[:1], set_=new), columns
        )

    def finder(self, key: sa.Column[Any], *others: sa.Column[Any]) -> Bulk:
        """A function of a connection and a list of keys, which gives their rows as tuples."""
        return self._backend.finder(sa.select(key, *others), key)

    def lock(self, connection: sa.Connection, table: sa.Table, keys: Iterable[Any]) -> None:
        """Hold these rows until the transaction ends. A key with no row may get an empty one."""
        if isinstance(self._backend, sqlite.File):  # A writer holds the whole file.
            return
        if table not in self._claims:
            # An update locks the row that it finds, even where its condition then leaves it alone.
            key, other, *_ = table.c
            claim = self.insert(table, [key.name]).on_conflict_do_update(
                index_elements=[key], set_={other.name: other}, where=sa.false()
            )
            self._claims[table] = self.bulk(claim, [key.name])
        self._claims[table](connection, sorted(set(keys)))

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """A transaction that only reads."""
        with self._explaining_errors():
            self._prepare()
            with self._backend.engine.begin() as connection:
                yield connection

    @contextmanager
    def writing(self, patience: float = 5) -> Iterator[sa.Connection]:
        """A transaction that writes. Every change to the log must be made in one.

        It raises LockedError once it has waited `patience` seconds for one row. SQLite has no row
        locks: there, writers take turns at the whole file.
        """
        with self._explaining_errors():
            self._prepare()
            with self._backend.writing(patience) as connection:
                yield connection

    def close(self) -> None:
        with self._explaining_errors():
            self._backend.close()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, sqlite3.Error) as error:
            original = getattr(error, "orig", error)
            if getattr(original, "sqlstate", None) in postgresql.LOCKED:
                raise LockedError(
                    "another transaction holds a row of the decision log; try again"
                ) from None
            # The server may have become a standby, and the one that takes over may have no log.
            self._backend.engine.dispose()
            self._checked = False
            # Only the first line: PostgreSQL's further ones can quote a row.
            cause = str(original).partition("\n")[0]
            raise DatabaseError(f"the decision log is not available: {cause}") from None

    def _prepare(self) -> None:
        if self._backend.reopen():
            self._checked = False
        if self._checked:
            return
        with self._backend.engine.connect() as connection:
            found = _schema_version(connection)
        if not (found or self._create):
            raise DatabaseError("this database holds no decision log")
        if found < schema.VERSION:
            self._migrate()
        if found > schema.VERSION:
            raise DatabaseError(
                f"the decision log has schema version {found} and this release uses "
                f"{schema.VERSION}; upgrade fraudscore to use a newer one"
            )
        self._checked = True

    def _migrate(self) -> None:
        """Replicas start together. One does the work, and the others then find it done."""
        for _ in range(MIGRATION_TRIES):
            try:
                with self._backend.migrating() as connection:
                    return _bring_up_to_date(connection)
            except sa.exc.DBAPIError as error:
                if (state := getattr(error.orig, "sqlstate", None)) == postgresql.FORBIDDEN:
                    raise DatabaseError(
                        "this role may not create or change the decision log's tables; run "
                        "`fraudscore migrate` as their owner, and grant this role the new ones"
                    ) from None
                if state not in postgresql.LOCKED:
                    raise
            time.sleep(1)
        raise DatabaseError(
            "the decision log cannot be migrated while an export or a backup reads it"
        )


def in_python_order(connection: sa.Connection, text: sa.Column[str]) -> sa.ColumnElement[str]:
    """The column, to be compared as Python compares strings, whatever the database's locale."""
    return text.collate("C") if connection.dialect.name == "postgresql" else text


def _schema_version(connection: sa.Connection) -> int:
    """0 where there is no log yet."""
    exists = sa.inspect(connection).has_table(schema.schema_version.name)
    return connection.scalar(sa.select(schema.schema_version)) or 0 if exists else 0


def _bring_up_to_date(connection: sa.Connection) -> None:
    if not (found := _schema_version(connection)):
        schema.metadata.create_all(connection)
        connection.execute(schema.schema_version.insert(), {"version": schema.VERSION})
    elif found < schema.VERSION:
        from fraudscore.log import migrations  # Alembic costs memory that is needed only once.

        migrations.upgrade(connection, found)


def _backend(url: str, *, create: bool) -> sqlite.File | postgresql.Server:
    """No message quotes the URL, which may hold a password."""
    form = "the database URL must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME"
    if url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        if url.count("@") > 1:
            raise FraudscoreError("in the database URL, write an @ in the user or password as %40")
        try:
            return postgresql.Server(url)
        except sa.exc.ArgumentError, ValueError:
            raise FraudscoreError(form) from None
    if url.startswith("sqlite:///") and sa.make_url(url).database not in (None, "", ":memory:"):
        return sqlite.File(sa.make_url(url), create=create)
    raise FraudscoreError(form)


def among(
    connection: sa.Connection, column: sa.Column[Any], values: Sequence[Any]
) -> sa.ColumnElement[bool]:
    """`column IN values`. SQLite would keep a large prepared statement for each length of list."""
    if connection.dialect.name == "sqlite":
        return sqlite.in_json(column, msgspec.json.encode(values).decode())
    return column.in_(values)
