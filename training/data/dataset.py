"""Labelled rows, read from tables."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from fraudscore.arrays import Flags, Floats
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import ANSWER_FIELDS, CONTRIBUTION_PREFIX, fold, listing, positions
from fraudscore.model import MAX_FEATURES
from fraudscore.tables.reader import Table, require

# `id`, `card_id`, `Order ID`, `id_client`, `orderId`; but not `paid` or `valid`.
_ID = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_][a-z]|"
    r"^(transaction|txn?|payment|order|card|account|user|customer|client|merchant|device|row)id$)"
    r"|[a-z0-9]I[dD]$"
)
_ROW_INDEX = re.compile(
    r"unnamed: [\d.]+|__index_level_\d+__|level_0|index|idx|row[\W_]?(n\w*|index)?"
)


@dataclass(frozen=True, eq=False)
class Dataset:
    features: tuple[str, ...]
    x: Floats  # (n, d) with NaN for a blank
    y: Flags  # (n,) True for a fraud
    amount: Floats | None = None  # (n,) with NaN where a row has none

    def columns(self, names: Sequence[str]) -> Floats:
        return (
            self.x if tuple(names) == self.features else self.x[:, positions(names, self.features)]
        )


def choose_features(
    table: Table, wanted: Sequence[str] | None, exclude: Sequence[str], label: str
) -> list[str]:
    """The features by name. `wanted` of None takes every column that can be one."""
    columns = table.schema.names()
    known = {fold(name) for name in [*columns, *(wanted or [])]}
    if unknown := [name for name in exclude if fold(name) not in known]:
        raise FraudscoreError(f"--exclude names {listing(unknown)}, which {table.source} lacks")
    left_out = {fold(name) for name in exclude}
    if wanted is None:
        wanted = [name for name in columns if fold(name) != fold(label) and _is_feature(name)]
    features = [name for name in wanted if fold(name) not in left_out]
    positions(features, features)  # Refuses a name given twice.
    if reserved := [name for name in features if fold(name) in (fold(label), "id", "threshold")]:
        raise FraudscoreError(f"{listing(reserved)} cannot be a feature: the name has another use")
    if not 0 < len(features) <= MAX_FEATURES:
        raise FraudscoreError(f"expected 1 to {MAX_FEATURES} features, found {len(features)}")
    return features


def without_counters(data: Dataset) -> Dataset:
    """Drop columns that count the rows, under any name: in a sorted file they give the label."""
    suspects = np.flatnonzero((np.diff(data.x[:20], axis=0) == 1).all(axis=0))
    counters = [j for j in suspects if (np.diff(data.x[:, j]) == 1).mean() > 0.9]
    if not counters or len(counters) == len(data.features):
        return data
    features = tuple(name for j, name in enumerate(data.features) if j not in counters)
    return Dataset(features, np.delete(data.x, counters, axis=1), data.y, data.amount)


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
    strict = [name for name in features if name not in blanks]
    with tqdm(desc="Reading", unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        for chunk in table.chunks(numeric=require(table, features)):
            if blanks and strict:
                chunk.numbers(strict, blanks=False)
            x += chunk.numbers(features, blanks=bool(blanks)).data
            if amounts:
                with suppress(FraudscoreError):  # No model needs them, so they stop nothing.
                    amount += chunk.numbers(["Amount"], blanks=True).data
            y += chunk.labels(label).data
            bar.update(len(chunk.frame))
    rows = np.frombuffer(x).reshape(-1, len(features))
    return rows, np.frombuffer(y, bool), np.frombuffer(amount)


def _is_feature(name: str) -> bool:
    written = re.sub("^(input_)+", "", fold(name))
    return not (
        written in ANSWER_FIELDS
        or written.startswith(CONTRIBUTION_PREFIX)
        or written == "class"  # The label that `fraudscore export` writes.
        or _ID.search(name)
        or _ROW_INDEX.fullmatch(fold(name))
    )
