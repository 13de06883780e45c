"""`fraudscore purge`: deletes old decisions from the log."""

from contextlib import closing

import click

from fraudscore.cli import options
from fraudscore.cli.options import DAYS


@click.command()
@click.option("--older-than", type=DAYS, required=True, help="Delete decisions older than this.")
@options.database
def purge(older_than: float, database: str) -> None:
    """Delete old decisions, and forget the keys that have been idle for as long."""
    from fraudscore.log import purging, truth
    from fraudscore.log.database import Database

    with closing(Database(database, create=False)) as log:
        before = truth.days_ago(older_than)
        print(f"Deleted {purging.purge(log, before):,} decisions.")
        if forgotten := purging.forget_keys(log, before):
            print(f"Forgot {forgotten:,} idle keys.")
