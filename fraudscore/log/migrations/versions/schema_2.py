"""From schema 1 to schema 2."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = None


def upgrade() -> None:
    op.add_column("fraudscore_versions", sa.Column("inputs", sa.JSON))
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
