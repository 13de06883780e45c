"""Outcomes from a chargeback file: which payment each row is about, and whether it was a fraud."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl
import sqlalchemy as sa

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import ESTIMATED, MAX_ID_LENGTH, has, is_id, listing
from fraudscore.log.database import Database, among
from fraudscore.log.outcome_columns import as_written, id_columns, refuse_unless_all_fraud
from fraudscore.log.outcome_order import refuse_stale_corrections
from fraudscore.log.schema import payments
from fraudscore.tables.chunks import TOTAL, Chunk
from fraudscore.tables.reader import Table, require

_LOOKUP = 2000  # Ids in one query.
_ROUNDED = r"^\d([.,]\d+)?[eE]\+\d+$"
_NO_ID = r"(?i)^(nan|null|none|n/a|<na>|\\N|#(n/a|ref!|value!|name\?)|#+)$"
_FLOAT = r"^(\d+)\.0+$"


@dataclass(frozen=True)
class Columns:
    """What the user has said about a file: --id, --label, --fraud-value and --all-fraud."""

    id: str | None = None
    label: str | None = None
    fraud_values: Sequence[str] = ()
    all_fraud: bool = False


@dataclass
class Outcomes:
    """Whether each id was a fraud, and how many rows were passed over as totals or estimates."""

    frauds: dict[str, bool] = field(default_factory=dict)
    totals: int = 0
    estimates: int = 0


def read_outcomes(tables: Sequence[Table], columns: Columns, log: Database) -> Outcomes:
    """Read each id's outcome, where a later row corrects an earlier one.

    Nothing is written. The log is only asked which ids it knows.
    """
    outcomes, any_fraud, seen = Outcomes(), False, dict[str, None]()
    for table in tables:
        id_column, label = _choose(table, columns)
        labelled = []
        for i, whole in enumerate(table.chunks()):
            if i == 0 and columns.id is None:
                _refuse_other_ids(whole, id_column, log)
            ids = _ids(whole, id_column, log)
            keep = ids.is_not_null()
            if has(table.schema, ESTIMATED):  # An export's guess is not an outcome.
                guessed = whole.texts(ESTIMATED).is_not_null()
                outcomes.estimates += int(guessed.sum())
                keep &= ~guessed
            chunk = whole.filter(keep)
            if label:
                frauds = chunk.labels(label, columns.fraud_values).tolist()
                given = {"id": ids.filter(keep), "fraud": frauds, "line": chunk.lines}
                labelled.append(pl.DataFrame(given, schema_overrides={"fraud": pl.Boolean}))
                any_fraud |= any(frauds)
                seen |= dict.fromkeys(chunk.texts(label).unique(maintain_order=True).head(9))
                if columns.all_fraud and not all(frauds):
                    problem = "this row is not a fraud, so --all-fraud cannot be right"
                    raise chunk.error(frauds.index(False), label, problem)
            else:
                if not columns.all_fraud:
                    refuse_unless_all_fraud(chunk, id_column, id_given=bool(columns.id))
                frauds = [True] * len(chunk.frame)
            outcomes.frauds.update(zip(ids.filter(keep), frauds, strict=True))
        if labelled:
            refuse_stale_corrections(table, pl.concat(labelled))
        outcomes.totals += len(table.totals)
    if columns.fraud_values and seen and not any_fraud:
        # A mistyped value would record every fraud as legitimate.
        raise FraudscoreError(
            f"no row has the --fraud-value {listing(columns.fraud_values)}; the column holds "
            f"{listing(seen)}. If no row is a fraud, say so in a column `fraud` of 0 or no"
        )
    return outcomes


def _choose(table: Table, columns: Columns) -> tuple[str, str | None]:
    """The column of ids, and the column of labels if there is one."""
    names = table.schema.names()
    guesses = f", such as {listing(found)}" if (found := id_columns(names)) else ""
    remedy = f" Name the column of payment ids with --id{guesses}."
    (id_column,) = require(table, [columns.id or "id"], remedy)
    usual = ["fraud"] if columns.all_fraud else ["fraud", "class"]
    label = columns.label or next((name for name in usual if has(names, name)), None)
    if label is None and columns.fraud_values:
        raise FraudscoreError(
            f"{table.source}: name the column that holds the --fraud-value with --label; "
            f"found {listing(names, 30)}"
        )
    return id_column, label and require(table, [label])[0]


def _ids(chunk: Chunk, column: str, log: Database) -> pl.Series:
    """Each row's id.

    A cell that looks damaged is taken as it stands if the log has a decision with that very id.
    """
    texts, cells = chunk.texts(column), chunk.frame[column]
    cells = cells if cells.dtype == pl.String else texts
    odd = (cells != texts) | texts.str.contains(f"({TOTAL})|{_ROUNDED}|({_NO_ID})|{_FLOAT}")
    exact = cells.is_in(_logged(log, cells.filter(odd)))
    problems = {
        "expected an id, found an empty cell": texts.is_null(),
        "{} marks a row of totals among the data; remove it": texts.str.contains(TOTAL),
        "{} stands for a missing id; fill it in, or remove the row": texts.str.contains(_NO_ID),
        "a spreadsheet has rounded this id to {}; export the file again with its ids as text": (
            texts.str.contains(_ROUNDED)
        ),
        f"expected an id of 1 to {MAX_ID_LENGTH} characters": pl.Series(
            [not is_id(text or "") for text in texts], dtype=pl.Boolean
        ),
        # Beyond 2**53, the float that put the `.0` there may have changed the digits too.
        "{} has been through floating point and may have lost digits; export ids as text": (
            texts.str.extract(_FLOAT).cast(pl.Float64) >= 2**53
        ),
    }
    for problem, faulty in problems.items():
        if rows := (faulty & ~exact.fill_null(False)).arg_true().to_list():
            raise chunk.error(rows[0], column, problem.format(listing([texts[rows[0]] or ""])))
    mended = texts.str.replace(_FLOAT, "${1}")
    return pl.select(pl.when(exact).then(cells).otherwise(mended)).to_series()


def _refuse_other_ids(chunk: Chunk, column: str, log: Database) -> None:
    """Refuse the column `id` if the log knows none of its values, but knows another column's.

    In an export of disputes, `id` is often the dispute's own.
    """
    others = [name for name in id_columns(chunk.frame.columns) if name != column]
    if not others or _logged(log, chunk.texts(column).head(_LOOKUP)):
        return
    for name in others:
        if _logged(log, as_written(chunk.frame[name].head(_LOOKUP))):
            raise FraudscoreError(
                f"{chunk.source}: the log has no payment from column {listing([column])}, but "
                f"has some from {listing([name])}; name the column of payment ids with --id"
            )


def _logged(log: Database, ids: pl.Series) -> list[str]:
    """Those of the ids that have a decision."""
    wanted = [text for text in set(ids) if text and is_id(text)]
    found: list[str] = []
    for start in range(0, len(wanted), _LOOKUP):
        with log.transaction() as connection:
            is_wanted = among(connection, payments.c.id, wanted[start : start + _LOOKUP])
            query = sa.select(payments.c.id).where(is_wanted, payments.c.time.is_not(None))
            found += connection.scalars(query)
    return found
