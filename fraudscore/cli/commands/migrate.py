"""`fraudscore migrate`: creates the decision log's tables, or brings them up to date."""

from contextlib import closing

import click

from fraudscore.cli import options


@click.command()
@options.database
def migrate(database: str) -> None:
    """Create or upgrade the decision log's tables.

    The service does this by itself, unless its database role may not change tables.
    """
    from fraudscore.log import schema
    from fraudscore.log.database import Database

    with closing(Database(database)) as log, log.transaction():
        print(f"The decision log has schema version {schema.VERSION}.")
