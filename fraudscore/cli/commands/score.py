"""`fraudscore score`: adds the fields of an answer to each row of some tables."""

from datetime import datetime
from pathlib import Path

import click

from fraudscore.cli import options
from fraudscore.cli.cluster import spread


@click.command()
@options.model
@options.data
@options.out
@options.threshold
@click.option("--explain", is_flag=True, help="Add each feature's contribution.")
@options.since
@options.store
@options.scheduler
def score(
    model: str,
    data: list[Path],
    out: Path | None,
    threshold: float | None,
    explain: bool,
    since: datetime | None,
    models: str | None,
    scheduler: str | None,
) -> None:
    """Score files.

    MODEL is an artifact file, a store (for its live model), or a version in the store. DATA are
    CSV, TSV, Parquet, JSON or Excel files (also .gz and .zip), or directories of them.
    """
    from fraudscore.files import check_outputs
    from fraudscore.inputs.times import from_datetime
    from fraudscore.store.locations import open_model
    from fraudscore.tables.reader import open_tables
    from fraudscore.tables.scoring import Job, score_tables

    loaded, tables = open_model(model, models), open_tables(data, absolute=bool(scheduler))
    check_outputs([out], [*(table.source.path for table in tables), Path(model)])
    job = Job(
        loaded,
        loaded.threshold if threshold is None else threshold,
        explain,
        from_datetime(since) if since else None,
    )
    with spread(scheduler):
        rows = score_tables(job, tables, out, spread=bool(scheduler))
    for table in tables:
        for line in sorted(table.totals):
            options.note(f"Passed over a row of totals: {table.source}, line {line}.")
    options.note(f"Scored {rows:,} rows with {loaded.version}.")
