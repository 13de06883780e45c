"""The command `fraudscore purge`."""

from contextlib import closing

import click

from fraudscore.cli import options
from fraudscore.cli.options import DAYS


@click.command()
@click.option("--older-than", type=DAYS, required=True, help="The age from which decisions go.")
@options.database
def purge(older_than: float, database: str) -> None:
    """Delete old decisions."""
    from fraudscore.log import truth, writing
    from fraudscore.log.database import Database

    with closing(Database(database, create=False)) as log:
        print(f"Deleted {writing.purge(log, truth.days_ago(older_than)):,} decisions.")
