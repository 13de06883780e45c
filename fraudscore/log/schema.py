"""The tables of the decision log. Times are nanoseconds since 1970, UTC."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

VERSION = 2
UNKNOWN, LEGITIMATE, FRAUD = OUTCOMES = (-1, 0, 1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
END_OF_TIME = 2**63 - 1
INPUT_COLUMNS = ("features", "sent", "seen")
TRIAL_STATE = ("trial_version", "live_version", "live_decision", "trial_decision")

metadata = sa.MetaData()


def _partial_index(name: str, where: str, *columns: str) -> sa.Index:
    """An index of only the rows that match `where`, so that writing the others costs nothing."""
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


schema_version = sa.Table(
    "fraudscore_schema", metadata, sa.Column("version", sa.Integer, nullable=False)
)

# What is needed to read a version's rows and explain them, without the store.
versions = sa.Table(
    "fraudscore_versions",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("features", sa.JSON, nullable=False),
    sa.Column("fill", sa.JSON),  # With `features`, it describes the inputs where `inputs` is null.
    sa.Column("edges", sa.JSON, nullable=False),
    sa.Column("shares", sa.JSON, nullable=False),
    sa.Column("inputs", sa.JSON),
    sa.Column("artifact", sa.LargeBinary),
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
    sa.Column("features", sa.LargeBinary, nullable=False),  # The inputs' values, as float64.
    sa.Column("sent", sa.LargeBinary),  # A JSON array of the inputs that are not numbers.
    sa.Column("seen", sa.LargeBinary),  # The totals that it was scored on, as float32.
    # In a trial, what each model made of the payment. The trial's are null if it could not score.
    *(sa.Column(name, sa.Text) for name in TRIAL_STATE),
    sa.Column("live_log2_ratio", sa.Double),
    sa.Column("trial_log2_ratio", sa.Double),
    # Where a trial with other inputs decided, what the live model read.
    *(sa.Column(f"live_{name}", sa.LargeBinary) for name in INPUT_COLUMNS),
    sa.Index("fraudscore_decisions_by_time", "time"),
    _partial_index("fraudscore_decisions_flagged", "decision <> 'allow'", "time", "id", "amount"),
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
    sa.Column("counted", sa.LargeBinary),  # A record for each key whose history has counted it.
    sa.Column("counted_at", sa.BigInteger),  # Its own time, in seconds.
    # Set while the outcome is an analyst's label: what an undo brings back.
    sa.Column("outcome_before", sa.SmallInteger),
    sa.Column("reported_before", sa.BigInteger),
    *(sa.Column(name, sa.Text) for name in TRIAL_STATE),
    _partial_index(
        "fraudscore_payments_in_trial",
        "trial_version IS NOT NULL",
        *(*TRIAL_STATE, "decision", "outcome", "time"),
    ),
    _partial_index("fraudscore_payments_labelled", "outcome_before IS NOT NULL", "reported"),
    # Counts and the review queue are ranges of this index, and never touch the table.
    sa.Index("fraudscore_payments_by_state", "decision", "outcome", "time", "version"),
    sqlite_with_rowid=False,
)

# The history: one row for each card, merchant or other key. See `fraudscore.history.keeping`.
keys = sa.Table(
    "fraudscore_keys",
    metadata,
    sa.Column(
        "code",
        sa.BigInteger().with_variant(sa.Integer, "sqlite"),
        primary_key=True,
        autoincrement=False,
    ),
    sa.Column("totals", sa.LargeBinary),
    sa.Column("latest", sa.BigInteger),  # The time of its latest decision.
    sa.Column("paid", sa.BigInteger),  # The time of its latest payment, in seconds.
    sa.Column("created", sa.BigInteger),
)

# The kinds of key that `fraudscore history load` has filled, and when it last finished.
loaded_keys = sa.Table(
    "fraudscore_loaded_keys",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("purged_at", sa.BigInteger),  # When `purge` last ran, and its latest limit.
    sa.Column("purged_before", sa.BigInteger),
)

# Joins a payment to the decision that counts: its latest block, or else its latest decision.
is_latest = (payments.c.id == decisions.c.id) & (payments.c.time == decisions.c.time)


def as_live_read(name: str) -> sa.Label[bytes]:
    """A decision's `features`, `sent` or `seen` as the live model read them, even in a trial."""
    is_own = decisions.c.live_features.is_(None)
    return sa.case((is_own, decisions.c[name]), else_=decisions.c[f"live_{name}"]).label(name)


def read_by(table: sa.Table) -> sa.Label[str]:
    """The version that was live, whichever one decided. It reads every input that is logged."""
    return sa.func.coalesce(table.c.live_version, table.c.version).label("read_by")


def nanoseconds(moment: datetime) -> int:
    """A moment as the log's time. One with no time zone is taken to be in UTC."""
    since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    return min(max(since // timedelta(microseconds=1) * 1000, 0), END_OF_TIME)


def iso(time: int) -> str:
    return (_EPOCH + timedelta(microseconds=time // 1000)).isoformat()
