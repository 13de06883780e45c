"""Recognising the columns that a model should not learn from."""

import re

import numpy as np
import polars as pl

from fraudscore.answers import CONTRIBUTION_PREFIX, FIELDS, VALUE_PREFIX
from fraudscore.arrays import Floats
from fraudscore.inputs.names import ESTIMATED, LEFT_OUT, REPORTED, fold, listing
from fraudscore.tables.chunks import Chunk

# `id`, `card_id`, `Order ID`, `id_client`, `orderId`; but not `paid` or `valid`.
_ID = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_][a-z]|"
    r"^(transaction|txn?|payment|order|card|account|user|customer|client|merchant|device|row)id$)"
    r"|[a-z0-9]I[dD]$"
)
_ROW_INDEX = re.compile(
    r"unnamed: [\d.]+|__index_level_\d+__|level_0|index|idx|row[\W_]?(n\w*|index)?"
)
_OURS = {*FIELDS, "class", ESTIMATED, LEFT_OUT, REPORTED} - {
    "history"
}  # `score` and `export` add them.
_TIME = re.compile(r"(^|[\W_])(date|time|datetime|timestamp|ts|created|created_at)($|[\W_])")
_CARD = re.compile(
    r"(^|[\W_])(card|cc|pan|customer|account|user|client)([\W_]?(id|num|number|no|token))?$"
)
_SAMPLE = 500


def may_be_feature(name: str) -> bool:
    """False for an id, a row index, or a column that fraudscore writes."""
    written = re.sub("^(input_)+", "", fold(name))
    return not (
        written in _OURS
        or written.startswith((CONTRIBUTION_PREFIX, VALUE_PREFIX))
        or _ID.search(name)
        or _ROW_INDEX.fullmatch(fold(name))
    )


def counts_rows(column: Floats) -> bool:
    """Whether it goes up by one, or holds whole numbers that repeat far less than by chance."""
    if not (column[:_SAMPLE] == np.floor(column[:_SAMPLE])).all():
        return False
    if (np.diff(column) == 1).mean() > 0.9:
        return True
    low, high = np.quantile(column, [0.25, 0.75])
    by_chance = min(len(column) ** 2 / 4 / max(high - low, 1), len(column)) / 2
    return bool(by_chance >= 10 and len(column) - len(np.unique(column)) <= by_chance / 20)


def is_nearly_unique(codes: Floats) -> bool:
    present = codes[~np.isnan(codes)]
    return len(np.unique(present)) > 0.5 * len(present)


def holds_card_numbers(chunk: Chunk, name: str) -> bool:
    """Whether most of its values of 13 to 19 digits pass Luhn's check. By chance, a tenth do."""
    cells = chunk.columns([name]).to_series().head(20 * _SAMPLE).cast(pl.String)
    digits = cells.str.replace_all(r"\.0$|[\s'-]", "").unique(maintain_order=True)
    numbers = digits.filter(digits.str.contains("^[2-6][0-9]{12,18}$")).head(_SAMPLE)
    passed = sum(
        sum(sum(divmod(int(digit) << (i % 2), 10)) for i, digit in enumerate(reversed(number))) % 10
        == 0
        for number in numbers
    )
    return passed >= min(3, len(digits)) and passed > 0.8 * len(numbers)


def holds_dates(chunk: Chunk, name: str) -> bool:
    cells = chunk.columns([name]).to_series().head(_SAMPLE).drop_nulls().cast(pl.String)
    return bool(cells.str.contains(r"^\s*\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b").sum() > 0.9 * len(cells))


def ignored_order(schema: pl.Schema) -> list[str]:
    """A caution, where random folds would mix the payments of one time or one card."""
    names = [n for n, kind in schema.items() if kind.is_temporal() or _TIME.search(_words(n))]
    names += [name for name in schema if _CARD.search(_words(name))]
    if not (names := [name for name in names if name != REPORTED]):
        return []
    return [
        f"These figures may be too high: the table has {listing(names, 3)}, and random folds mix "
        "one card's or one day's payments. With --time COLUMN, validation runs forward in time."
    ]


def _words(name: str) -> str:
    return fold(re.sub("(?<=[a-z])(?=[A-Z])", "_", name))
