"""`fraudscore history`: fills each key's history before a model that reads it goes live."""

from contextlib import closing
from pathlib import Path

import click

from fraudscore.cli import options


@click.group()
def history() -> None:
    """Fill the history of cards and merchants."""


@history.command()
@options.model
@options.data
@options.database
@options.store
def load(model: str, data: list[Path], database: str, models: str | None) -> None:
    """Count past payments for the keys of MODEL. Frauds among them count as known.

    A payment counts once however often it is loaded, so this can be run again, and beside a
    running service. MODEL and DATA are as for `score`.
    """
    from fraudscore.history import loading
    from fraudscore.log.database import Database
    from fraudscore.store.locations import open_model
    from fraudscore.tables.reader import open_tables

    inputs, tables = open_model(model, models, probe=False).inputs, open_tables(data)
    with closing(Database(database)) as log:
        tally = loading.load(log, inputs, tables)
    keys = ", ".join("+".join(key) for key in inputs.roles.keys)
    print(f"Loaded {tally['payments']:,} payments, {tally['frauds']:,} of them fraud, for {keys}.")
    if known := tally["payments"] - tally["new"]:
        print(f"{known:,} of them were counted already, or have no key, and changed nothing.")
    if tally["logged"]:
        print(f"Also counted {tally['logged']:,} payments from the decision log.")
