"""The command `fraudscore evaluate`."""

from pathlib import Path

import click

from fraudscore.cli import options


@click.command()
@options.model
@options.data
@options.label
@options.fraud_rate
@options.report
@click.option("--against", metavar="MODEL", help="Compare with this model on the same rows.")
@options.as_json
@options.store
def evaluate(
    model: str,
    data: list[Path],
    label: str,
    fraud_rate: float | None,
    report: Path | None,
    against: str | None,
    as_json: bool,
    models: Path | None,
) -> None:
    """Measure a model on labelled rows. MODEL and DATA are as for `score`."""
    from fraudscore import text
    from fraudscore.files import check_outputs
    from fraudscore.inputs.names import fold
    from fraudscore.store.locations import open_model
    from fraudscore.tables.reader import open_tables
    from training.data import dataset
    from training.evaluation import comparison
    from training.evaluation.summary import evaluation_summary

    names = [model, against] if against else [model]
    loaded, tables = [open_model(name, models) for name in names], open_tables(data)
    check_outputs([report], [*(table.source.path for table in tables), *map(Path, names)])

    inputs = [column for each in loaded for column in each.inputs.columns]
    wanted = {fold(column.name): column.name for column in inputs}
    strict = {fold(column.name) for column in inputs if not column.accepts_blanks}
    blanks = [name for key, name in wanted.items() if key not in strict]
    rows = dataset.read(tables, list(wanted.values()), label, blanks=blanks, amounts=True)
    if rows.amount is None and any("amount" in map(fold, table.schema) for table in tables):
        options.note("No money figures: not every row has a number, or a blank, for its Amount.")
    scores = [each.log2_ratios(rows.columns(each.inputs.names)) for each in loaded]

    result = comparison.evaluate(loaded, scores, rows, fraud_rate)
    summary = evaluation_summary(result)
    print(text.as_json(result) if as_json else text.plain(summary))
    if report:
        from training.evaluation.report import write_page

        title = " against ".join(each.version for each in loaded)
        write_page(report, title, summary, loaded, scores, rows.y, fraud_rate)
