"""`fraudscore evaluate`: measures a model on labelled rows, or compares two."""

from datetime import datetime
from pathlib import Path

import click

from fraudscore.cli import options


@click.command()
@options.model
@options.data
@click.option("--label", help="The column that is 1 for a fraud (as in training, or Class).")
@options.fraud_value
@options.since
@options.missed_cost
@options.decline_cost
@options.fraud_rate
@options.report
@click.option("--against", metavar="MODEL", help="Compare with this model on the same rows.")
@options.as_json
@options.store
def evaluate(
    model: str,
    data: list[Path],
    label: str | None,
    fraud_values: tuple[str, ...],
    since: datetime | None,
    missed_cost: tuple[float, float] | None,
    decline_cost: tuple[float, float] | None,
    fraud_rate: float | None,
    report: Path | None,
    against: str | None,
    as_json: bool,
    models: str | None,
) -> None:
    """Measure a model on labelled rows. MODEL and DATA are as for `score`."""
    from fraudscore import text
    from fraudscore.files import check_outputs
    from fraudscore.inputs.names import has
    from fraudscore.records import Costs
    from fraudscore.store.locations import open_model
    from fraudscore.tables.reader import open_tables
    from training.evaluation import comparison, rows
    from training.evaluation.summary import details, headline

    names = [model, against] if against else [model]
    loaded, tables = [open_model(name, models) for name in names], open_tables(data)
    check_outputs([report], [*(table.source.path for table in tables), *map(Path, names)])

    given = Costs.given(missed_cost, decline_cost)
    read, scores = rows.scored(loaded, tables, label, fraud_values, since)
    if read[0].amount is None:
        amount = read[0].inputs.roles.amount
        if given or any(has(table.schema, amount) for table in tables):
            options.note(f"No money figures: not every row has a number, or a blank, for {amount}.")

    result = comparison.evaluate(
        loaded, scores, read, fraud_rate, given or loaded[0].metadata.method.costs
    )
    above, below = headline(result), details(result)
    print(text.as_json(result) if as_json else text.plain([*above, *below]))
    if report:
        from training.evaluation.report import write_page

        title = " against ".join(each.version for each in loaded)
        write_page(report, title, data, (above, below), loaded, scores, read[0].y, fraud_rate)
