"""`fraudscore export`: writes the logged payments whose truth is known, to train on."""

from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal

import click

from fraudscore.cli import options
from fraudscore.cli.options import DAYS, TIME, note
from fraudscore.inputs.names import SETTLED_DAYS, counted


@click.command()
@options.database
@options.out
@click.option(
    "--settled",
    type=DAYS,
    default=SETTLED_DAYS,
    help=f"A payment this old with no chargeback is legitimate ({SETTLED_DAYS:g}).",
)
@click.option("--since", type=TIME, help="Start with the decisions made at this time, in UTC.")
@click.option(
    "--until", type=TIME, help="Stop before this time, and not at the first unsettled payment."
)
@click.option(
    "--label", help="The name of the label's column (Class; for raw payments, their own)."
)
@click.option(
    "--blocked",
    type=click.Choice(["estimate", "drop", "paid"]),
    help="What to do with blocked payments that have no outcome.",
)
@options.store
def export(
    database: str,
    out: Path | None,
    settled: float,
    since: datetime | None,
    until: datetime | None,
    label: str | None,
    blocked: Literal["estimate", "drop", "paid"] | None,
    models: str | None,
) -> None:
    """Write logged payments as a labelled table."""
    from fraudscore.log.database import Database
    from fraudscore.log.export import Export
    from fraudscore.log.reading import Window
    from fraudscore.store.locations import open_model

    from_store = partial(open_model, models=models, probe=False)
    chosen = Export(
        Window.between(since, until), settled, blocked, label, from_store, until is None
    )
    with closing(Database(database, create=False)) as log:
        tally = chosen.write(log, out)
    frauds, legitimate = tally["frauds"], tally["legitimate"]
    note(f"Exported {counted(frauds, 'fraud')} and {counted(legitimate, 'legitimate payment')}.")
    if tally["estimated"]:
        note(f"Estimated the labels of {counted(tally['estimated'], 'blocked payment')}.")
    if tally["blocked"]:
        note(f"Left out {counted(tally['blocked'], 'blocked payment')} with no outcome.")
    if tally["later"]:
        note(
            f"Left out the newest {tally['later']:,} payments, of which "
            f"{tally['later with outcome']:,} have an outcome. The export ends at the first "
            f"payment that is under {settled:g} days old and has none, because frauds become known "
            "sooner than legitimate payments do. To go further, give --settled or --until."
        )
    if tally["unsettled"]:
        note(
            f"Left out {tally['unsettled']:,} payments under {settled:g} days old "
            "with no outcome. Frauds reported in those days are in, so the table can overstate "
            "the fraud rate: end it earlier with --until, or give `train` the --fraud-rate."
        )
    if tally["layouts"] > 1:
        note("These versions have different features: a cell is blank where its version had none.")
