"""Schema 2 adds each version's artifact, raw payments and the history of their keys."""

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
    )
    op.create_table(
        "fraudscore_loaded_keys",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
    )
    # These come last, because each locks its whole table until the migration commits.
    op.add_column("fraudscore_versions", sa.Column("inputs", sa.JSON))
    op.add_column("fraudscore_versions", sa.Column("artifact", sa.LargeBinary))
    op.add_column("fraudscore_decisions", sa.Column("sent", sa.LargeBinary))
    op.add_column("fraudscore_decisions", sa.Column("seen", sa.LargeBinary))
    op.add_column("fraudscore_payments", sa.Column("counted", sa.LargeBinary))
    op.add_column("fraudscore_payments", sa.Column("counted_at", sa.BigInteger))
