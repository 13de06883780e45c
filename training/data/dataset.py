"""Labelled rows, read from tables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from fraudscore.arrays import Flags, Floats
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import AMOUNT, positions
from fraudscore.tables.reader import Table, require


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows in memory."""

    features: tuple[str, ...]
    x: Floats  # (n, d) with NaN for a blank
    y: Flags  # (n,) True for a fraud
    amount: Floats | None = None  # (n,) with NaN where a row has none

    def columns(self, names: Sequence[str]) -> Floats:
        return (
            self.x if tuple(names) == self.features else self.x[:, positions(names, self.features)]
        )


def read(
    tables: Sequence[Table],
    features: Sequence[str],
    label: str,
    *,
    blanks: Sequence[str] = (),
    amounts: bool = False,
) -> Dataset:
    """`blanks` are the features that may be blank."""
    for table in tables:
        require(table, features, " Name your own columns with --features A,B or --features all.")
        require(table, [label], " Name the label column with --label.")
    tasks = (delayed(_read)(table, features, label, blanks, amounts) for table in tables)
    parts = Parallel(n_jobs=-1 if tables[1:] else 1, prefer="threads")(tasks)
    x, y, amount = map(np.concatenate, zip(*parts, strict=True)) if tables[1:] else parts[0]
    if not len(y):
        raise FraudscoreError(f"{tables[0].source} has a header but no rows")
    if y.all() or not y.any():
        raise FraudscoreError(
            f"one class only: all {len(y):,} rows have {label} = {int(y[0])}; "
            "both frauds (1) and legitimate rows (0) are needed"
        )
    return Dataset(tuple(features), x, y, amount if len(amount) == len(y) else None)


def _read(
    table: Table, features: Sequence[str], label: str, blanks: Sequence[str], amounts: bool
) -> tuple[Floats, Flags, Floats]:
    # These grow in place, where joining the chunks at the end would need the memory twice.
    x, y, amount = bytearray(), bytearray(), bytearray()
    with tqdm(desc="Reading", unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        for chunk in table.chunks(numeric=require(table, features)):
            x += chunk.numbers(features, blanks=blanks).data
            if amounts:
                with suppress(FraudscoreError):  # No model needs them, so they stop nothing.
                    amount += chunk.numbers([AMOUNT], blanks=[AMOUNT]).data
            y += chunk.labels(label).data
            bar.update(len(chunk.frame))
    rows = np.frombuffer(x).reshape(-1, len(features))
    return rows, np.frombuffer(y, bool), np.frombuffer(amount)
