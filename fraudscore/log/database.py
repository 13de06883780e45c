"""Connecting to the decision log. All that differs between SQLite and PostgreSQL is here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from fraudscore.errors import DatabaseError, FraudscoreError
from fraudscore.log import schema

# libpq's own settings, so that a server that has vanished is given up within seconds.
_TIMEOUTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}


class Database:
    """A decision log, safe to share between threads.

    It connects when it is first used, and then creates or migrates the tables if need be.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        parsed = _parse(url)
        self._file = Path(str(parsed.database)) if parsed.drivername == "sqlite" else None
        self._create, self._checked = create, False
        # Parameters are feature values, and must stay out of error messages.
        self._engine = sa.create_engine(
            parsed, hide_parameters=True, pool_timeout=2, pool_pre_ping=self._file is None
        )
        if self._file:
            sa.event.listen(self._engine, "connect", _configure_sqlite)

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that can take an ON CONFLICT clause."""
        return sqlite.insert(table) if self._file else postgresql.insert(table)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            if not self._checked:
                self._check_schema()
                self._checked = True
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            self._checked = False  # The database that comes back may be a new one.
            # Only the first line: PostgreSQL's further ones can quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise DatabaseError(f"the decision log is not available: {cause}") from None

    def close(self) -> None:
        self._engine.dispose()

    def _check_schema(self) -> None:
        if self._file and not os.path.exists(self._file):
            if not self._create:
                raise DatabaseError(f"there is no decision log at {self._file}")
            try:
                self._file.touch(0o600)  # It holds payments, so others may not read it.
            except OSError as error:
                raise DatabaseError(f"cannot create {self._file}: {error.strerror}") from None
        with self._engine.connect() as connection:
            found = _schema_version(connection)
        if not (found or self._create):
            raise DatabaseError("this database holds no decision log")
        if found < schema.VERSION:
            with self._engine.begin() as connection:
                # Replicas start together. One does the work, and the others then find it done.
                lock = "BEGIN IMMEDIATE" if self._file else "SELECT pg_advisory_xact_lock(7264901)"
                connection.exec_driver_sql(lock)
                _bring_up_to_date(connection)
        if found > schema.VERSION:
            raise DatabaseError(
                f"the decision log has schema version {found} and this release uses "
                f"{schema.VERSION}; upgrade fraudscore to use a newer one"
            )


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


def _parse(url: str) -> sa.URL:
    """No message quotes the URL, which may hold a password."""
    form = "the database URL must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME"
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise FraudscoreError(form) from None
    if url.startswith("sqlite:///") and parsed.database not in (None, "", ":memory:"):
        return parsed
    if parsed.drivername not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise FraudscoreError(form)
    if url.count("@") > 1:
        raise FraudscoreError("in the database URL, write an @ in the user or password as %40")
    return parsed.set(drivername="postgresql+psycopg", query={**_TIMEOUTS, **parsed.query})


def _configure_sqlite(connection: Any, _record: Any) -> None:
    # With a write-ahead log, readers and the writer do not wait for each other.
    for setting in ("journal_mode = WAL", "synchronous = FULL", "journal_size_limit = 67108864"):
        connection.execute(f"PRAGMA {setting}")
