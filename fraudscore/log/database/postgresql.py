"""The decision log on PostgreSQL, reached directly or through a pooler such as PgBouncer.

A pooler may give each transaction another session, so nothing here outlives a transaction: there
are no prepared statements, and every setting and lock is local.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from fraudscore.log import schema

Insert = postgresql.Insert
FORBIDDEN = "42501"
LOCKED = ("55P03", "40P01")  # The error codes for a lock timeout and a deadlock.

# libpq's own settings, so that a server that has vanished is given up within seconds.
_TIMEOUTS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "5000",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
}
_HOSTS = re.compile(r"([^/]*//(?:[^@]*@)?)([^/?]*)(.*)", re.DOTALL)


class Server:
    """A PostgreSQL database: one server, or whichever of several takes writes."""

    def __init__(self, url: str) -> None:
        # Parameters are feature values, and must stay out of error messages.
        self.engine = sa.create_engine(
            _parse(url),
            connect_args={"prepare_threshold": None},
            hide_parameters=True,
            pool_timeout=2,
            pool_pre_ping=True,
        )
        self._tables = ", ".join(
            sorted(schema.metadata.tables.keys() - {schema.schema_version.name})
        )

    def insert(self, table: sa.Table, columns: Sequence[str]) -> Insert:
        """It takes an array for each column, so that the server plans one statement in all."""
        if not columns:
            return postgresql.insert(table)
        arrays = (
            sa.func.unnest(sa.bindparam(f"each_{name}", type_=postgresql.ARRAY(table.c[name].type)))
            for name in columns
        )
        return postgresql.insert(table).from_select(columns, sa.select(*arrays))

    def bulk(self, statement: Insert, names: Sequence[str]) -> Callable[..., Any]:
        text, keys = self._in_binary(statement), [f"each_{name}" for name in names]
        return lambda connection, *columns: connection.exec_driver_sql(
            text, dict(zip(keys, map(list, columns), strict=True))
        )

    def finder(self, query: sa.Select[Any], column: sa.Column[Any]) -> Callable[..., Any]:
        wanted = sa.bindparam("wanted", type_=postgresql.ARRAY(column.type))
        text = self._in_binary(query.where(column == sa.any_(wanted)))
        return lambda connection, keys: connection.exec_driver_sql(text, {"wanted": keys}).all()

    def _in_binary(self, statement: sa.ClauseElement) -> str:
        """The SQL, with psycopg's `%b` for each array. As text, it would escape every element."""
        return re.sub(r"(%\(\w+\))s", r"\1b", statement.compile(self.engine).string)

    @contextmanager
    def writing(self, patience: float) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            # The tables' usual locks are taken first, so that the timeout applies only to rows.
            # The second timeout frees the rows of a process that freezes while it holds them.
            connection.exec_driver_sql(
                f"LOCK TABLE {self._tables} IN ROW EXCLUSIVE MODE;"
                f"SET LOCAL lock_timeout = {round(patience * 1000)};"
                "SET LOCAL idle_in_transaction_session_timeout = 30000"
            )
            yield connection

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(7264901)")
            # Every writer queues behind a change of table that is waiting, so it soon gives way.
            connection.exec_driver_sql("SET LOCAL lock_timeout = 200")
            yield connection

    def reopen(self) -> bool:
        """Never needed: the pool itself replaces a connection that has broken."""
        return False

    def close(self) -> None:
        self.engine.dispose()


def _parse(url: str) -> sa.URL:
    """SQLAlchemy takes libpq's list of hosts, `a:5432,b:5433`, only as query parameters."""
    start, hosts, rest = _HOSTS.findall(url)[0]
    settings: dict[str, Any] = dict(_TIMEOUTS)
    if "," in hosts:
        each = [sa.make_url(f"postgresql://{host}") for host in hosts.split(",")]
        settings["host"] = ",".join(unquote(one.host or "") for one in each)
        settings["port"] = ",".join(str(one.port or "") for one in each)
        url = start + rest
    parsed = sa.make_url(url)
    settings |= parsed.query
    # A lone host may be a standby, from which an export can still read.
    if "," in str(settings.get("host")):
        settings.setdefault("target_session_attrs", "read-write")
    return parsed.set(drivername="postgresql+psycopg", query=settings)
