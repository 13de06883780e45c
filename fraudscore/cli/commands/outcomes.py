"""`fraudscore outcomes`: records which logged payments were frauds."""

from contextlib import closing
from pathlib import Path

import click

from fraudscore.cli import options
from fraudscore.inputs.names import counted, listing


@click.command()
@options.data
@click.option("--id", "id_column", metavar="COLUMN", help="The column of payment ids (id).")
@click.option("--label", metavar="COLUMN", help="The column of outcomes (fraud, or Class).")
@options.fraud_value
@click.option("--all-fraud", is_flag=True, help="Every row is a fraud.")
@options.database
def outcomes(
    data: list[Path],
    id_column: str | None,
    label: str | None,
    fraud_values: tuple[str, ...],
    all_fraud: bool,
    database: str,
) -> None:
    """Load a chargeback file into the decision log.

    DATA is a table of payment ids and their outcomes. If it holds nothing but ids, dates and
    amounts, every row is a fraud.
    """
    if all_fraud and (label or fraud_values):
        raise click.UsageError("--all-fraud cannot go with --label or --fraud-value")

    from fraudscore.log.database import Database
    from fraudscore.log.outcome_files import Columns, read_outcomes
    from fraudscore.log.writing import report_outcomes
    from fraudscore.tables.reader import open_tables

    columns = Columns(id_column, label, fraud_values, all_fraud)
    with closing(Database(database, create=False)) as log:
        with log.transaction():  # A mistyped database stops even a file that has no rows.
            pass
        found = read_outcomes(open_tables(data), columns, log)
        unknown, changed = report_outcomes(log, found.frauds)
    frauds = sum(found.frauds.values())
    print(f"Recorded {counted(len(found.frauds), 'outcome')}, {frauds:,} of them fraud.")
    if changed:
        print(f"{changed:,} of them changed an earlier outcome.")
    if found.totals:
        print(f"Passed over {counted(found.totals, 'row')} of totals.")
    if found.estimates:
        print(f"Passed over {counted(found.estimates, 'label')} that an export only estimated.")
    if unknown:
        print(
            f"{len(unknown):,} unknown ids are kept until their decisions come: {listing(unknown)}"
        )
