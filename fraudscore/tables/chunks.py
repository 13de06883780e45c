"""A run of rows from a table, and the reading of its cells as numbers, text and labels."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import listing, positions
from fraudscore.tables.moments import as_text
from fraudscore.tables.notation import Notation, without_blanks
from fraudscore.tables.sources import Source

UNNAMED = "Unnamed: "
TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|summe|gesamt)\s*:?\s*$"
_NO_LABEL = ["", "na", "nan", "null", "\\n"]
_YES_AND_NO = {
    **dict.fromkeys(["true", "t", "yes", "y"], "1"),
    **dict.fromkeys(["false", "f", "no", "n"], "0"),
}

# For a text column's name, the lines on which the file stores a number and not text.
Typed = Callable[[str], Sequence[int]]


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some rows of a table, which know their place in the file for the sake of error messages."""

    source: Source
    frame: pl.DataFrame
    lines: Ints  # (n,) where each row starts in the file, from 1
    notation: Notation
    unit: str  # What `lines` counts: "line" or "row".
    typed: Typed | None = None

    def columns(self, names: Sequence[str]) -> pl.DataFrame:
        return self.frame[:, positions(names, self.frame.columns)]

    def filter(self, keep: pl.Series) -> Chunk:
        return replace(self, frame=self.frame.filter(keep), lines=self.lines[keep.to_numpy()])

    def written(self, cells: pl.Series) -> pl.Series:
        """A text column with null for each number that was stored as one, and has no notation."""
        if self.typed is None or cells.dtype != pl.String:
            return cells
        return cells.set(pl.Series(np.isin(self.lines, self.typed(cells.name))), None)

    def error(self, row: int, column: str, problem: str) -> FraudscoreError:
        place = f"{self.source}, {self.unit} {self.lines[row]}, column {listing([column])}"
        first = self.frame[row : row + 1, 0]
        if first.dtype == pl.String and first.str.contains(TOTAL).any():
            problem = f"this row, {listing([first[0]])}, is a row of totals; remove it"
        return FraudscoreError(f"{place}: {problem}")

    def numbers(
        self, names: Sequence[str], *, blanks: Collection[str], booleans: Collection[str] = ()
    ) -> Floats:
        """(n, len(names)) finite values, with NaN for a blank in a column named in `blanks`.

        A column named in `booleans` also takes true and false, as 1 and 0.
        """
        cells = self.columns(names)
        for name, kind in cells.schema.items():
            if not (kind.is_numeric() or kind in (pl.String, pl.Boolean, pl.Null)):
                raise self.error(0, name, f"expected numbers, found {kind}")
        x: Floats = cells.cast(pl.Float64, strict=False).to_numpy(order="c", writable=True)
        if self.notation.plain and np.isfinite(x).all():
            return x
        self.notation.wanted.update(cells.columns)
        faults = []
        for j in np.flatnonzero(~(np.isfinite(x).all(axis=0) & self.notation.plain)).tolist():
            column = cells.to_series(j)
            if column.dtype == pl.String:
                column = without_blanks(column)
                if names[j] in booleans:
                    column = column.str.to_lowercase().replace(_YES_AND_NO)
                values = column.cast(pl.Float64, strict=False)
                if not self.notation.plain or values.null_count() > column.null_count():
                    written = self.written(column)
                    values = values.zip_with(written.is_null(), self.notation.read(written))
                x[:, j] = values.to_numpy()
            elif column.dtype.is_float():
                column = column.fill_nan(None)
            bad = ~np.isfinite(x[:, j]) & ~(column.is_null().to_numpy() & (names[j] in blanks))
            if bad.any():
                faults.append((row := int(bad.argmax()), j, column[row] is None))
        if faults:
            row, j, is_blank = min(faults)
            name, cell = cells.columns[j], cells[row, j]
            text = "" if cell is None else str(cell).strip()
            if is_blank:
                found = f"{listing([text])} is a blank" if text else "the cell is empty"
                problem = f"{found}; fill it, or train the model with --missing median"
            else:
                expected = "true or false" if names[j] in booleans else "a finite number"
                problem = self.notation.objection(name, text) or (
                    f"expected {expected}, found {listing([text])}"
                )
            raise self.error(row, name, problem)
        return x

    def texts(self, name: str) -> pl.Series:
        """(n,) ids or categories without padding, and null for an empty cell.

        `NA` stays text, since it may be Namibia. A stored number that is whole has no `.0`, because
        pandas makes floats of any integer column that has a blank.
        """
        cells = self.columns([name]).to_series()
        if cells.dtype.is_nested():
            raise self.error(0, cells.name, f"expected text, found {cells.dtype}")
        if cells.dtype.is_float():
            exact = 2 ** (53 if cells.dtype == pl.Float64 else 24)
            if (rounded := cells.fill_nan(None).abs() > exact).any():
                problem = "a floating-point number this large has lost digits; store it as text"
                raise self.error(rounded.arg_true()[0], cells.name, problem)
            return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        try:
            return as_text(cells).str.strip_chars().replace("", None)
        except pl.exceptions.PolarsError:
            raise self.error(0, cells.name, f"expected text, found {cells.dtype}") from None

    def labels(self, name: str, fraud_values: Collection[str] = ()) -> Flags:
        """(n,) whether each row is a fraud. With `fraud_values`, any other value is not one."""
        cells = self.columns([name]).to_series()
        if not fraud_values and (cells.dtype == pl.String or cells.dtype.is_numeric()):
            numbers = cells.cast(pl.Float64, strict=False).to_numpy()
            if ((numbers == 0) | (numbers == 1)).all():
                return np.asarray(numbers == 1)
        cells = self.texts(name)
        words = _label_words(cells)
        if fraud_values:
            wanted = _label_words(pl.Series(list(fraud_values), dtype=pl.String))
            frauds = words.is_in(wanted.to_list()).set(words.is_in(_NO_LABEL), None)
        else:
            frauds = words.replace_strict({"0": False, "1": True}, default=None)
        if frauds.has_nulls():
            row = frauds.is_null().arg_true()[0]
            found = listing([cells[row]]) if cells[row] else "an empty cell"
            problem = f"expected a label, found {found}; fill it, or remove the row"
            if words[row] not in (None, *_NO_LABEL):
                problem = (
                    f"expected a label (0 or 1, true or false, yes or no), found "
                    f"{found}; name the values that mean fraud with --fraud-value "
                    f"(the column holds {listing(cells.drop_nulls().unique(maintain_order=True))})"
                )
            raise self.error(row, cells.name, problem)
        return frauds.to_numpy()


def _label_words(cells: pl.Series) -> pl.Series:
    """One spelling for each label, so that `Yes`, `'1'` and `1.0` are all `1`."""
    words = cells.str.strip_chars(" \t'\"").str.to_lowercase().replace(_YES_AND_NO)
    return words.str.replace(r"^\+?(-?\d+)([.,]0{1,2}|\.0+)?$", "${1}")
