"""From schema 1 to schema 2."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = None


def upgrade() -> None:
    op.add_column("fraudscore_versions", sa.Column("inputs", sa.JSON))
