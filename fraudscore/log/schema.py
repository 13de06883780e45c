"""The tables of the decision log. Times are nanoseconds since 1970, UTC."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

VERSION = 2
UNKNOWN, LEGITIMATE, FRAUD = OUTCOMES = (-1, 0, 1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
END_OF_TIME = 2**63 - 1

metadata = sa.MetaData()

schema_version = sa.Table(
    "fraudscore_schema", metadata, sa.Column("version", sa.Integer, nullable=False)
)

# What is needed to read a version's rows and measure their drift, without its artifact.
versions = sa.Table(
    "fraudscore_versions",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("features", sa.JSON, nullable=False),
    sa.Column("fill", sa.JSON),  # With `features`, it describes the inputs where `inputs` is null.
    sa.Column("edges", sa.JSON, nullable=False),
    sa.Column("shares", sa.JSON, nullable=False),
    sa.Column("inputs", sa.JSON),
)

# Every decision, retries included. Rows are never changed.
decisions = sa.Table(
    "fraudscore_decisions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("time", sa.BigInteger, primary_key=True),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("decision", sa.Text, nullable=False),
    sa.Column("log2_ratio", sa.Double, nullable=False),
    sa.Column("threshold", sa.Double, nullable=False),
    sa.Column("review_threshold", sa.Double, nullable=False),
    sa.Column("amount", sa.Double),
    sa.Column("features", sa.LargeBinary, nullable=False),  # Little-endian float64; NaN is a blank.
    sa.Index("fraudscore_decisions_by_time", "time"),
)

# One row an id: the decision that counts and the outcome, either of which may come first.
payments = sa.Table(
    "fraudscore_payments",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("time", sa.BigInteger),
    sa.Column("version", sa.Text),
    sa.Column("decision", sa.Text),
    sa.Column("outcome", sa.SmallInteger, nullable=False, server_default=str(UNKNOWN)),
    sa.Column("reported", sa.BigInteger),
    # Counts and the review queue are ranges of this index, and never touch the table.
    sa.Index("fraudscore_payments_by_state", "decision", "outcome", "time", "version"),
    sqlite_with_rowid=False,
)

# Joins a payment to the decision that counts: its latest block, or else its latest decision.
is_latest = (payments.c.id == decisions.c.id) & (payments.c.time == decisions.c.time)


def nanoseconds(moment: datetime) -> int:
    """A moment with no time zone is in UTC."""
    since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    return min(max(since // timedelta(microseconds=1) * 1000, 0), END_OF_TIME)


def iso(time: int) -> str:
    return (_EPOCH + timedelta(microseconds=time // 1000)).isoformat()
