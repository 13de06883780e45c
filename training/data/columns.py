"""Choosing the columns of a table that a model will read."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from fraudscore.answers import CONTRIBUTION_PREFIX, FIELDS
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.description import MAX_INPUTS
from fraudscore.inputs.names import CARD_FEATURES, RESERVED, fold, listing, positions
from fraudscore.tables.reader import Table
from training.data import dataset
from training.data.dataset import Dataset

# `id`, `card_id`, `Order ID`, `id_client`, `orderId`; but not `paid` or `valid`.
_ID = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_][a-z]|"
    r"^(transaction|txn?|payment|order|card|account|user|customer|client|merchant|device|row)id$)"
    r"|[a-z0-9]I[dD]$"
)
_ROW_INDEX = re.compile(
    r"unnamed: [\d.]+|__index_level_\d+__|level_0|index|idx|row[\W_]?(n\w*|index)?"
)


def read(
    tables: Sequence[Table],
    wanted: Sequence[str] | None,
    exclude: Sequence[str],
    label: str,
    blanks: bool,
    note: Callable[[str], None],
) -> Dataset:
    """The rows to train on, for the values of --features, --exclude and --label."""
    takes_all = wanted == ["all"]
    features = choose_features(
        tables[0], None if takes_all else wanted or CARD_FEATURES, exclude, label
    )
    note(f"Reading {tables[0].source}" + (f" and {len(tables) - 1} more" if tables[1:] else ""))
    try:
        data = dataset.read(tables, features, label, blanks=features if blanks else ())
    except FraudscoreError as error:
        if takes_all and "expected a finite number" in str(error):
            raise FraudscoreError(f"{error}; if it is not a feature, --exclude it") from None
        raise
    if takes_all:
        data = without_counters(data)
        used = {fold(name) for name in (*data.features, label)}
        if unused := [name for name in tables[0].schema if fold(name) not in used]:
            note(f"Not taken as features: {listing(unused, 30)}")
    return data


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
    if reserved := [name for name in features if fold(name) in {fold(label), *RESERVED}]:
        raise FraudscoreError(f"{listing(reserved)} cannot be a feature: the name has another use")
    if not 0 < len(features) <= MAX_INPUTS:
        raise FraudscoreError(f"expected 1 to {MAX_INPUTS} features, found {len(features)}")
    return features


def without_counters(data: Dataset) -> Dataset:
    """Drop columns that count the rows, under any name: in a sorted file they give the label."""
    suspects = np.flatnonzero((np.diff(data.x[:20], axis=0) == 1).all(axis=0))
    counters = [j for j in suspects if (np.diff(data.x[:, j]) == 1).mean() > 0.9]
    if not counters or len(counters) == len(data.features):
        return data
    features = tuple(name for j, name in enumerate(data.features) if j not in counters)
    return Dataset(features, np.delete(data.x, counters, axis=1), data.y, data.amount)


def _is_feature(name: str) -> bool:
    written = re.sub("^(input_)+", "", fold(name))
    return not (
        written in FIELDS
        or written.startswith(CONTRIBUTION_PREFIX)
        or written == "class"  # The label that `fraudscore export` writes.
        or _ID.search(name)
        or _ROW_INDEX.fullmatch(fold(name))
    )
