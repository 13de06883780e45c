"""`fraudscore migrate`: creates the decision log's tables, or brings them up to date."""

from contextlib import closing

import click

from fraudscore.cli import options


@click.command()
@options.database
def migrate(database: str) -> None:
    """Create or upgrade the decision log's tables.

    The service does this by itself, unless its database role may not change tables. After a
    rolling upgrade, run this once the last old replica has stopped, to repair what it wrote.
    """
    from fraudscore.log import schema
    from fraudscore.log.database import Database
    from fraudscore.log.migrations.blocks import restore_blocks

    with closing(Database(database)) as log:
        restored = restore_blocks(log)  # Its first transaction creates or migrates the tables.
        with log.transaction() as connection:
            is_empty = connection.execute(schema.decisions.select().limit(1)).first() is None
    print(f"The decision log has schema version {schema.VERSION}.")
    if is_empty:  # A mistyped address gives a new log, which must not pass for the old one.
        print("It holds no decisions yet.")
    if restored:
        print(f"Restored {restored:,} blocks that a replica of release 0.1.0 had hidden.")
