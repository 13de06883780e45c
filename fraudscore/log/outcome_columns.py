"""Telling a plain list of chargebacks from a table in which some rows may not be frauds."""

import re

import polars as pl

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import listing
from fraudscore.tables.chunks import UNNAMED, Chunk
from fraudscore.tables.moments import as_text
from fraudscore.tables.notation import look_like_numbers, without_blanks

_ID = re.compile(
    r"\b(id|uuid|guid|arn|ref|reference)\b|"
    r"^(transaction|txn?|payment|charge|order|case|dispute|chargeback) ?(id|no|number)?$"
)
_AMOUNT = re.compile(r"amount|\b(amt|total|sum|price|fee|gross|net)\b")
_OUTCOME = re.compile(
    r"fraud|outcome|label|legit|status|state|reason|verdict|result|decision|type|category|"
    r"\b(is|has|won|lost)\b"
)
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d{8}$|\d{10}(\d{3})?$|\d\d?:\d\d)"
    r"|(?i)^(\w+, )?(\d\d?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-. ]+\d"
)


def id_columns(names: list[str]) -> list[str]:
    """The names that may be those of ids."""
    return [name for name in names if _ID.search(_words(name))]


def date_columns(chunk: Chunk) -> list[str]:
    """The columns that hold dates. A time of day is not one, nor is an id of eight digits."""
    found = []
    for name in chunk.frame.columns:
        cells = without_blanks(as_written(chunk.frame[name])).drop_nulls()
        is_date = cells.str.contains(_DATE) & ~cells.str.contains(r"^\d\d?:")
        if not re.search(r"date|time|created|\b(at|on)$", _words(name)):
            is_date &= cells.str.contains(r"\D")
        if len(cells) and is_date.all():
            found.append(name)
    return found


def as_written(cells: pl.Series) -> pl.Series:
    """A column of any type as text, to show or to look up."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        return pl.Series([str(cells.dtype)])
    return as_text(cells).str.strip_chars().fill_null("")


def refuse_unless_all_fraud(chunk: Chunk, id_column: str, *, id_given: bool) -> None:
    """Only a table of nothing but ids, dates and amounts says that every row is a fraud."""
    names = [name for name in chunk.frame.columns if name != id_column]
    doubtful = [name for name in names if not _says_nothing(chunk, name)]
    if not doubtful:
        return
    doubtful.sort(key=lambda name: not _OUTCOME.search(_words(name)))
    lines = [f"{chunk.source}: some rows may not be frauds. These columns may hold the outcome:"]
    for name in doubtful[:8]:
        cells = as_written(chunk.frame[name])
        lines.append(f"  {listing([name])}: {listing(dict.fromkeys(cells))}")
    if doubtful[8:]:
        lines.append(f"  and {listing(doubtful[8:], 30)}")
    lines.append(
        "Name the column with --label and its values that mean fraud with --fraud-value, "
        "or give --all-fraud if every row is a fraud."
    )
    if not id_given and (others := id_columns(names)):
        lines.append(
            f"The payment's id is taken from {listing([id_column])}; "
            f"--id names another column, such as {listing(others)}."
        )
    raise FraudscoreError("\n".join(lines))


def _says_nothing(chunk: Chunk, name: str) -> bool:
    """Whether a column is empty, or holds row numbers, ids, dates, amounts or their currency.

    The name must agree with the values, since a reason code such as 10.4 looks like an amount. A
    blank or an amount of zero may mark a payment that had no chargeback.
    """
    words = _words(name)
    cells = as_written(chunk.frame[name])
    if (cells == "").all():
        return True
    if _OUTCOME.search(words) or without_blanks(cells).has_nulls():
        return False
    if name.startswith((UNNAMED, "__index_level_")) and name == chunk.frame.columns[0]:
        return cells.str.contains(r"^\d+$").all() and cells.is_unique().all()
    if "currency" in words:
        return cells.str.contains(r"^[A-Za-z]{3}$").all()
    if _AMOUNT.search(words):
        return look_like_numbers(cells).all() and cells.str.contains("[1-9]").all()
    if "date" in words.split() and cells.str.contains(r"^\d{5}(\.\d+)?$").all():
        return True  # Days, as a spreadsheet counts them.
    return bool(_ID.search(words)) or cells.str.contains(_DATE).all()


def _words(name: str) -> str:
    """`chargeId` and `Charge_ID` as `charge id`."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower().strip()
