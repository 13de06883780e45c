"""Schema 2 adds each version's artifact, raw payments, their keys' history, labels and trials."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = None


def upgrade() -> None:
    # In schema 1 a payment's latest decision counted. Now its latest block does, if it has one.
    op.execute(
        """
        UPDATE fraudscore_payments SET (time, version, decision) = (
            SELECT d.time, d.version, d.decision FROM fraudscore_decisions d
            WHERE d.id = fraudscore_payments.id AND d.decision = 'block'
            ORDER BY d.time DESC LIMIT 1
        )
        WHERE decision <> 'block'
            AND id IN (SELECT id FROM fraudscore_decisions WHERE decision = 'block')
        """
    )
    op.create_table(
        "fraudscore_keys",
        sa.Column(
            "code",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("totals", sa.LargeBinary),
        sa.Column("latest", sa.BigInteger),
        sa.Column("paid", sa.BigInteger),
        sa.Column("created", sa.BigInteger),
    )
    op.create_table(
        "fraudscore_loaded_keys",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("purged_at", sa.BigInteger),
        sa.Column("purged_before", sa.BigInteger),
    )
    # These come last, because each locks its whole table until the migration commits.
    op.add_column("fraudscore_versions", sa.Column("inputs", sa.JSON))
    op.add_column("fraudscore_versions", sa.Column("artifact", sa.LargeBinary))
    op.add_column("fraudscore_decisions", sa.Column("sent", sa.LargeBinary))
    op.add_column("fraudscore_decisions", sa.Column("seen", sa.LargeBinary))
    op.add_column("fraudscore_payments", sa.Column("counted", sa.LargeBinary))
    op.add_column("fraudscore_payments", sa.Column("counted_at", sa.BigInteger))
    op.add_column("fraudscore_payments", sa.Column("outcome_before", sa.SmallInteger))
    op.add_column("fraudscore_payments", sa.Column("reported_before", sa.BigInteger))
    state = "trial_version", "live_version", "live_decision", "trial_decision"
    for name in state:
        op.add_column("fraudscore_decisions", sa.Column(name, sa.Text))
        op.add_column("fraudscore_payments", sa.Column(name, sa.Text))
    for name in ("live_log2_ratio", "trial_log2_ratio"):
        op.add_column("fraudscore_decisions", sa.Column(name, sa.Double))
    for name in ("live_features", "live_sent", "live_seen"):
        op.add_column("fraudscore_decisions", sa.Column(name, sa.LargeBinary))
    # An index takes a while. Built before all the locks are held, it would let a writer take one
    # of them and then wait, and the migration would have to give way every time.
    _partial_index("decisions", "flagged", "decision <> 'allow'", "time", "id", "amount")
    counted = (*state, "decision", "outcome", "time")
    _partial_index("payments", "in_trial", "trial_version IS NOT NULL", *counted)
    _partial_index("payments", "labelled", "outcome_before IS NOT NULL", "reported")


def _partial_index(table: str, name: str, where: str, *columns: str) -> None:
    table, only = f"fraudscore_{table}", sa.text(where)
    op.create_index(f"{table}_{name}", table, columns, sqlite_where=only, postgresql_where=only)
