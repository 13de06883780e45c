"""Making sure that a row which corrects another in the same file is not the older of the two."""

from dataclasses import replace

import numpy as np
import polars as pl

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import listing
from fraudscore.inputs.time_columns import time_columns
from fraudscore.log.outcome_columns import date_columns
from fraudscore.tables.chunks import Chunk
from fraudscore.tables.reader import Table


def refuse_stale_corrections(table: Table, rows: pl.DataFrame) -> None:
    """Refuse a table in which an id's last outcome is dated before a different one.

    `rows` has the `id`, `fraud` and `line` of each outcome that the table gives, in order.
    The table is read again, for its dates, only if it gives some id both outcomes.
    """
    rows = rows.filter(pl.col("fraud").n_unique().over("id") > 1)
    if rows.is_empty():
        return
    lines = rows["line"].to_numpy()
    parts = [chunk.filter(pl.Series(np.isin(chunk.lines, lines))) for chunk in table.chunks()]
    chunk = replace(parts[0], frame=pl.concat(part.frame for part in parts), lines=lines)
    time, wins = pl.col("time"), pl.col("fraud") == pl.col("fraud").last()
    is_newer = (time > time.filter(wins).max()).over("id")
    for name in date_columns(chunk):
        timed = rows.with_columns(time=_seconds(table, chunk, name))
        if newer := timed.select(is_newer).to_series().arg_true().to_list():
            key = rows["id"][newer[0]]
            problem = (
                f"{listing([key])} has another outcome further down, with an older date; "
                "sort the file from oldest to newest, or keep one row for each id"
            )
            raise chunk.error(newer[0], name, problem)


def _seconds(table: Table, chunk: Chunk, name: str) -> pl.Series:
    try:
        seconds = time_columns(name, [table])[table.source].seconds(chunk, blanks=True)
    except FraudscoreError as error:
        raise FraudscoreError(
            f"{error}. An id has two outcomes, and these dates must show which is the newer; "
            "or keep one row for each id"
        ) from None
    return pl.Series(seconds, nan_to_null=True)
