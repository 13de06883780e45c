"""Bringing an older decision log up to date, with one Alembic revision for each schema version.

A revision may add columns and correct rows, but removes nothing, so that replicas of the previous
release can go on writing until they are replaced. Its name is the number that the table
`fraudscore_schema` holds once it has run.
"""

from pathlib import Path

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from fraudscore.log.schema import schema_version


def upgrade(connection: sa.Connection, found: int) -> None:
    """Run the revisions after `found`, in the caller's transaction and under its lock.

    Both databases can undo changes to tables, so a process that dies halfway changes nothing.
    """
    scripts = list(ScriptDirectory(Path(__file__).parent).walk_revisions())
    with Operations.context(MigrationContext.configure(connection)):
        for script in reversed(scripts):
            if int(script.revision) > found:
                script.module.upgrade()
                connection.execute(schema_version.update().values(version=int(script.revision)))
