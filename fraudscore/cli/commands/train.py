"""`fraudscore train`: fits a model to labelled tables, and keeps it in a file or a store."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from fraudscore.cli import options
from fraudscore.cli.cluster import spread
from fraudscore.cli.options import DAYS, KNN, NAMES, PATH, SHARE, SHRINKAGE, note
from fraudscore.errors import FraudscoreError

METHODS = ("guided", "easy-ensemble", "rusboost", "underbagging", "undersampling")


@click.command()
@options.data
@options.label
@options.fraud_value
@click.option(
    "--features", type=NAMES, help="The columns to read, or `all` (V1..V28; with --time, all)."
)
@click.option("--exclude", type=NAMES, multiple=True, help="Columns to leave out.")
@click.option("--categories", type=NAMES, help="Numeric columns that are codes.")
@click.option("--id", metavar="COLUMN", help="The column that identifies a payment (id).")
@click.option(
    "--time", metavar="COLUMN", help="The payment's time. Validation then runs forward in time."
)
@click.option("--amount", metavar="COLUMN", help="The payment's amount (Amount).")
@click.option(
    "--history", type=NAMES, help="The keys to keep a history of, as in card,card+merchant."
)
@click.option("--label-delay", type=DAYS, help="The days until a fraud becomes known (30).")
@click.option("--reported", metavar="COLUMN", help="The time at which each fraud became known.")
@click.option(
    "--all-reported", is_flag=True, help="Keep the last days even if they have few frauds."
)
@click.option(
    "--allow-card-numbers", is_flag=True, help="Accept tokens that look like card numbers."
)
@click.option(
    "--missing",
    type=click.Choice(["median"]),
    help="Fill blank numbers, in training and in scoring.",
)
@click.option(
    "--shrinkage", type=SHRINKAGE, help="How far to shrink the covariances; 0 is not at all (auto)."
)
@click.option("--ensemble", is_flag=True, help="Add a tree ensemble, which then decides.")
@click.option("--method", type=click.Choice(METHODS), help="The ensemble's method (guided).")
@click.option("--knn", type=KNN, help="The noise filter's number of neighbours, or off (auto).")
@click.option("--block-fpr", type=SHARE, help="The share of legitimate rows to block (0.001).")
@click.option("--review-fpr", type=SHARE, help="The share to block or review (0.01).")
@options.missed_cost
@options.decline_cost
@options.fraud_rate
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), help="The seed of all random draws (0).")
@click.option("--credit", hidden=True)  # Marks the models that ship with the package.
@click.option("--out", type=PATH, help="Write the artifact here, and not to a store.")
@options.store
@click.option("--promote", is_flag=True, help="Make it live. A store's first model is live anyway.")
@options.report
@options.scheduler
def train(
    data: list[Path],
    out: Path | None,
    models: str | None,
    promote: bool,
    report: Path | None,
    scheduler: str | None,
    **given: Any,
) -> None:
    """Fit and validate a model.

    DATA are CSV, TSV, Parquet, JSON or Excel files (also .gz and .zip), or directories of them.
    """
    from fraudscore import artifact, text
    from fraudscore.files import check_outputs, replacing
    from fraudscore.store.locations import open_store
    from fraudscore.tables.reader import open_tables, require
    from training import pipeline
    from training.data import columns
    from training.options import options_of

    if out and (promote or models):
        raise click.UsageError("--out writes a file, so it cannot go with --models or --promote")
    choice, chosen = options_of(**given)
    store = None if out else open_store(models)
    if store:
        store.exists()  # A bucket that cannot be used stops it here, before the long work.
    tables = open_tables(data, absolute=bool(scheduler))
    check_outputs([out, report], [table.source.path for table in tables])
    with spread(scheduler):
        named = [name for name in (given["id"], given["amount"]) if name]
        require(
            tables[0],
            named + [choice.roles.amount] * (bool(chosen.costs) and not given["amount"]),
            " See --id and --amount.",
        )
        rows, notes = columns.read(tables, choice, note, amounts=bool(chosen.costs))
        if chosen.costs and rows.amount is None:
            raise FraudscoreError(
                f"costs need a number, or a blank, for each {choice.roles.amount}"
            )
        trained = pipeline.train(rows, replace(chosen, notes=tuple(notes)), note)

    encoded = artifact.encode(trained.model)
    model = artifact.decode(encoded)
    version, summary = model.version, text.model_summary(model.describe())
    entry = store and store.add(encoded)
    if out:
        with replacing(out) as file:
            file.write(encoded)
    print(text.plain(summary))
    if report:
        from training.evaluation.report import write_page
        from training.evaluation.summary import blocking

        title, scores = f"{version}, in validation", [trained.out_of_fold]
        blocks = [blocking(version, model.metadata.validation.out_of_fold), *summary], ()
        write_page(report, title, data, blocks, [model], scores, trained.y, chosen.fraud_rate)
    if store is None:
        print(f"\nWrote {version} to {out}.")
        print(text.history_hint(model, str(out)), end="")
        return
    print(f"\nAdded {version} to the store {store.location}.")
    print(text.history_hint(model, f"{store.location}/{version}"), end="")
    entry = store.promote(version) if promote else entry
    if entry and entry.live:
        print(f"It is live.{text.tensor_note(entry)}")
        if entry.uncounted:
            print(entry.uncounted)
    else:
        where = f" --models {store.location}" if models else ""
        print(f"To make it live: fraudscore models promote {version}{where}")
