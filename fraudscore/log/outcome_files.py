"""Outcomes from a chargeback file."""

import re
from collections.abc import Sequence

import polars as pl

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import MAX_ID_LENGTH, fold, is_id, listing
from fraudscore.tables.chunks import UNNAMED, Chunk
from fraudscore.tables.reader import Table, require

_NO, _YES = r"0(\.0)?|f|false|n|no", r"1(\.0)?|t|true|y|yes"


def read_outcomes(tables: Sequence[Table], label: str | None) -> dict[str, bool]:
    """Whether each id was a fraud; a later row corrects an earlier one.

    The answer is in the column `label`, else `fraud`, else `Class`. A table with none of these
    is a list of chargebacks, in which every row is a fraud.
    """
    outcomes: dict[str, bool] = {}
    for table in tables:
        present = {fold(name) for name in table.schema}
        column = label or next((name for name in ("fraud", "class") if name in present), None)
        require(table, ["id", column] if column else ["id"])
        for chunk in table.chunks():
            cells = chunk.columns(["id"]).to_series()
            if cells.dtype.is_float():
                raise chunk.error(
                    0, "id", "expected text or integers, found floating-point numbers"
                )
            ids = cells.cast(pl.String).to_list()
            if (
                row := next((i for i, text in enumerate(ids) if not (text and is_id(text))), None)
            ) is not None:
                raise chunk.error(row, "id", f"expected an id of 1 to {MAX_ID_LENGTH} characters")
            if column is None:
                _refuse_hidden_label(chunk)
            frauds = chunk.labels(column).tolist() if column else [True] * len(ids)
            outcomes.update(zip(ids, frauds, strict=True))
    return outcomes


def _refuse_hidden_label(chunk: Chunk) -> None:
    """To take every row for a fraud would be wrong if another column says that some are not."""
    for name, cells in chunk.frame.to_dict().items():
        if fold(name) == "id" or name.startswith(UNNAMED) or cells.dtype.is_nested():
            continue
        words = cells.cast(pl.String).str.strip_chars(" '\"").str.to_lowercase().replace("", None)
        no, yes = (int(words.str.contains(f"^({answer})$").sum()) for answer in (_NO, _YES))
        if re.search("fraud|outcome|label|legit", fold(name)) or (
            no and no + yes > words.count() / 2
        ):
            raise FraudscoreError(
                f"{chunk.source}: column {listing([name])} may hold the outcome; name it with "
                "--label, or remove it if every row is a fraud"
            )
