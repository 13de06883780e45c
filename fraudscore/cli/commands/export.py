"""`fraudscore export`: writes the logged payments whose truth is known, to train on."""

from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Literal

import click

from fraudscore.cli import options
from fraudscore.cli.options import DAYS, TIME, note
from fraudscore.inputs.names import SETTLED_DAYS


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
