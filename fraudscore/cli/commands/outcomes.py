"""The command `fraudscore outcomes`."""

from contextlib import closing
from pathlib import Path

import click

from fraudscore.cli import options
from fraudscore.inputs.names import listing


@click.command()
@options.data
@click.option("--label", help="Another column that says whether each row is a fraud.")
@options.database
def outcomes(data: list[Path], label: str | None, database: str) -> None:
    """Load a chargeback file into the decision log.

    DATA is a table with `id`, and with `fraud` or `Class` unless every row is a fraud.
    """
    from fraudscore.log.database import Database
    from fraudscore.log.outcome_files import read_outcomes
    from fraudscore.log.writing import report_outcomes
    from fraudscore.tables.reader import open_tables

    frauds = read_outcomes(open_tables(data), label)
    with closing(Database(database)) as log:
        unknown, changed = report_outcomes(log, frauds)
    print(f"Recorded {len(frauds):,} outcomes, {sum(frauds.values()):,} of them fraud.")
    if changed:
        print(f"{changed:,} of them changed an earlier outcome.")
    if unknown:
        print(
            f"{len(unknown):,} unknown ids are kept until their decisions come: {listing(unknown)}"
        )
