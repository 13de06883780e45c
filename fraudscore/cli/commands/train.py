"""The command `fraudscore train`."""

from pathlib import Path
from typing import Any

import click

from fraudscore.cli import options
from fraudscore.cli.cluster import spread
from fraudscore.cli.options import KNN, NAMES, PATH, SHARE, SHRINKAGE, note
from fraudscore.errors import FraudscoreError

METHODS = ("guided", "easy-ensemble", "rusboost", "underbagging", "undersampling")


@click.command()
@options.data
@options.label
@click.option("--features", type=NAMES, help="The columns to read, or `all` (V1..V28).")
@click.option("--exclude", type=NAMES, multiple=True, help="Columns to leave out.")
@click.option("--missing", type=click.Choice(["median"]), help="Fill blanks, here and in scoring.")
@click.option("--shrinkage", type=SHRINKAGE, help="0 is the textbook Gaussian (auto).")
@click.option("--ensemble", is_flag=True, help="Add a tree ensemble, which then decides.")
@click.option("--method", type=click.Choice(METHODS), help="The ensemble's method (guided).")
@click.option("--knn", type=KNN, help="The noise filter's K, or off, or auto (auto).")
@click.option("--block-fpr", type=SHARE, help="The share of legitimate rows to block (0.001).")
@click.option("--review-fpr", type=SHARE, help="The share to block or review (0.01).")
@options.fraud_rate
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), help="The seed of all draws (0).")
@click.option("--credit", hidden=True)  # Marks the models that ship with the package.
@click.option("--out", type=PATH, help="Write the artifact here, and not to a store.")
@options.store
@click.option(
    "--promote", is_flag=True, help="Make it live, as a store's first artifact always is."
)
@options.report
@options.scheduler
def train(
    data: list[Path],
    label: str,
    features: list[str] | None,
    exclude: list[list[str]],
    out: Path | None,
    models: Path | None,
    promote: bool,
    report: Path | None,
    scheduler: str | None,
    **given: Any,
) -> None:
    """Fit and validate a model.

    DATA are CSV, TSV, Parquet or JSON Lines files (also .gz and .zip), or directories of them.
    """
    from fraudscore import artifact, text
    from fraudscore.files import check_outputs, replacing
    from fraudscore.store.locations import directory
    from fraudscore.store.promotion import Store
    from fraudscore.tables.reader import open_tables
    from training import pipeline
    from training.data import columns
    from training.options import Options

    if out and (promote or models):
        raise FraudscoreError("--out writes a file, so it cannot go with --models or --promote")
    chosen = Options.given(**given)
    store = None if out else Store(directory(models))
    tables = open_tables(data, absolute=bool(scheduler))
    check_outputs([out, report], [table.source.path for table in tables])
    with spread(scheduler):
        left_out = [name for names in exclude for name in names]
        rows = columns.read(tables, features, left_out, label, chosen.fill_blanks, note)
        trained = pipeline.train(rows, chosen, note)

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

        title, scores = f"{version}, out of fold", [trained.out_of_fold]
        write_page(report, title, summary, [model], scores, rows.y, chosen.fraud_rate)
    if store is None:
        print(f"\nWrote {version} to {out}.")
        return
    print(f"\nAdded {version} to the store {store.directory}.")
    entry = store.promote(version) if promote else entry
    if entry and entry.live:
        print(f"It is live.{text.kept_order(entry)}")
    else:
        where = f" --models {store.directory}" if models else ""
        print(f"To make it live: fraudscore models promote {version}{where}")
