"""The commands that work on the decision log: `export`, `outcomes` and `purge`."""

from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Literal

import click

from fraudscore.cli import options
from fraudscore.cli.options import DAYS, TIME, note
from fraudscore.inputs.names import SETTLED_DAYS, listing


@click.command()
@options.database
@options.out
@click.option(
    "--settled",
    type=DAYS,
    default=SETTLED_DAYS,
    help=f"After this long, no chargeback means legitimate ({SETTLED_DAYS:g}).",
)
@click.option("--since", type=TIME, help="In ISO 8601, and UTC unless it has an offset.")
@click.option("--until", type=TIME, help="The same. This moment itself is not included.")
@options.label
@click.option(
    "--blocked",
    type=click.Choice(["drop", "paid"]),
    help="What to do with blocked payments that have no outcome.",
)
def export(
    database: str,
    out: Path | None,
    settled: float,
    since: datetime | None,
    until: datetime | None,
    label: str,
    blocked: Literal["drop", "paid"] | None,
) -> None:
    """Write logged payments as a labelled table."""
    from fraudscore.log.database import Database
    from fraudscore.log.export import export
    from fraudscore.log.reading import Window

    with closing(Database(database, create=False)) as log:
        tally = export(log, out, Window.between(since, until), settled, blocked, label)
    note(f"Exported {tally['frauds']:,} frauds and {tally['legitimate']:,} legitimate payments.")
    if tally["blocked"]:
        note(f"Left out {tally['blocked']:,} blocked payments with no outcome.")
    if tally["unsettled"]:
        note(
            f"Left out {tally['unsettled']:,} payments under {settled:g} days old "
            "with no outcome. Frauds reported in those days are in, so the table can overstate "
            "the fraud rate: end it earlier with --until, or give `train` the --fraud-rate."
        )
    if tally["layouts"] > 1:
        note("These versions have different features: a cell is blank where its version had none.")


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
        unknown = report_outcomes(log, frauds)
    print(f"Recorded {len(frauds):,} outcomes, {sum(frauds.values()):,} of them fraud.")
    if unknown:
        print(
            f"{len(unknown):,} unknown ids are kept until their decisions come: {listing(unknown)}"
        )


@click.command()
@click.option("--older-than", type=DAYS, required=True, help="The age from which decisions go.")
@options.database
def purge(older_than: float, database: str) -> None:
    """Delete old decisions."""
    from fraudscore.log import truth, writing
    from fraudscore.log.database import Database

    with closing(Database(database, create=False)) as log:
        print(f"Deleted {writing.purge(log, truth.days_ago(older_than)):,} decisions.")


COMMANDS = (export, outcomes, purge)
