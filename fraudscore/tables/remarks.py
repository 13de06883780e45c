"""Telling the rows of data in a text file or a sheet from footers, totals and repeated headers."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto

import numpy as np
import polars as pl

from fraudscore.arrays import Flags, Floats
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import fold
from fraudscore.tables.chunks import TOTAL
from fraudscore.tables.formats.file import Rows
from fraudscore.tables.notation import BLANK, bare_numbers, look_like_numbers
from fraudscore.tables.sources import Source

# A comment, or the count of rows that psql, sqlcmd, MySQL or SQL*Plus prints.
_NOTE = r"(?i)^\s*((#|//)\s|\(\d+ rows?( affected)?\)\s*$|\d+ rows? (selected|in set))"
_RULE = r"^\s*[-=+]{2,}\s*$"
_SURE_TOTAL = r"(?i)\s*(grand|sub)"  # `Total` alone is also a chain of petrol stations.
_PADDING = ' \t"\ufeff'  # The second of two joined files may bring its byte-order mark.


class _Kind(Enum):
    DATA = auto()
    REMARK = auto()
    HEADER = auto()
    TOTAL = auto()


def is_remark(cells: Sequence[str]) -> bool:
    """Whether a row is only a comment, a count of rows or a ruled line."""
    filled = [cell for cell in cells if cell.strip()]
    is_note = len(filled) == 1 and re.match(_NOTE, filled[0]) is not None
    return is_note or all(re.match(_RULE, cell) for cell in filled)


class Sieve:
    """One pass over a table's rows, which adds the line of each row of totals to `totals`.

    `reread` gives the rows again, for the rare table in which a total must be checked.
    """

    def __init__(
        self,
        source: Source,
        header: Sequence[str],
        totals: set[int],
        reread: Callable[[], Iterable[Rows]],
    ) -> None:
        self._source, self._totals, self._reread = source, totals, reread
        self._header_line = 0  # Of the latest repeated header, where another table begins.
        self._names = [name.strip() for name in header if name.strip()]
        lead = pl.escape_regex(self._names[0])
        again = rf"(?i)^[{_PADDING}]*{lead}[{_PADDING}]*$"
        self._suspect = "|".join(f"(?:{form})" for form in (TOTAL, _NOTE, _RULE, again))
        self._total_is_data = False

    def data(self, batches: Iterable[Rows]) -> Iterator[Rows]:
        """A plain `Total` row is held back until it is known whether more data follows it."""
        held: list[Rows] = []
        for rows in batches:
            keep, waiting, start = np.ones(len(rows.lines), bool), list[int](), 0
            for i, kind in [*self._others(rows), (len(keep), _Kind.DATA)]:
                if start < i and (held or waiting):  # There is data below them.
                    self._total_is_data = True
                    yield from held
                    keep[waiting] = True
                    held, waiting = [], []
                if kind is _Kind.HEADER:
                    yield from self._unless_totals(held)
                    for last in self._unless_totals([_some(rows, waiting)]):
                        keep[np.isin(rows.lines, last.lines)] = True
                    held, waiting, self._header_line = [], [], int(rows.lines[i])
                elif kind is _Kind.TOTAL:
                    if self._total_is_data:
                        continue
                    waiting.append(i)
                keep[i : (start := i + 1)] = False
            if keep.any():
                yield rows if keep.all() else _some(rows, np.flatnonzero(keep).tolist())
            if waiting:
                held.append(_some(rows, waiting))
        yield from self._unless_totals(held)

    def _unless_totals(self, closing: Iterable[Rows]) -> Iterator[Rows]:
        """Those of a table's closing `Total` rows that are payments after all."""
        for rows in closing:
            for i, line in enumerate(rows.lines.tolist()):
                # In a table that has a total or a subtotal, every closing Total is one too.
                if self._totals or (not self._total_is_data and self._adds_up(rows.frame[i], line)):
                    self._totals.add(line)
                else:
                    self._total_is_data = True
                    yield _some(rows, [i])

    def _adds_up(self, row: pl.DataFrame, line: int) -> bool:
        """Whether the row is blank where no other is, or sums or counts the rows above it."""
        sums, has_blanks, count = np.zeros((2, row.width)), np.zeros(row.width, bool), 0
        for rows in self._reread():
            if line in rows.lines:  # As text, because the float 600.0 would have the digits 6000.
                row = rows.frame[np.flatnonzero(rows.lines == line), :]
            above = np.flatnonzero((rows.lines > self._header_line) & (rows.lines < line))
            cells, count = rows.frame[above, :], count + len(above)
            sums += np.nansum(_numbers(cells), axis=1)
            has_blanks |= _blanks(cells).any(axis=0)
        if (_blanks(row)[0] & ~has_blanks).any():
            return True
        own = _numbers(row)[:, 0]
        decimals = np.array([len(str(cell).strip().partition(".")[2]) for cell in row.row(0)])
        rounding = np.outer([0.5, 0], 0.1**decimals)  # A sum may be shown with fewer decimals.
        matches = np.array(np.isclose(own, sums, rtol=1e-4, atol=rounding).any(axis=0))
        if (matches | (own[1] == count) | np.isnan(own[1])).all():
            return True
        if (matches & (np.abs(own[1]) > 1)).any():  # A label of 0 or 1 can match by chance.
            raise FraudscoreError(
                f"{self._source}, line {line}: only some numbers of this last row are the sums of "
                "their columns; remove it if it is a row of totals, or else move it up"
            )
        return False

    def _others(self, rows: Rows) -> Iterator[tuple[int, _Kind]]:
        """The rows that may not be data. Only the first text of each row is searched."""
        lead = rows.frame.to_series(0)
        if lead.has_nulls() and pl.String in rows.frame.dtypes:
            lead = rows.frame.select(pl.coalesce(pl.col(pl.String))).to_series()
        if lead.dtype != pl.String:
            return
        lead = lead.alias("")  # polars takes a name like `^a$` for a pattern.
        suspects = lead.str.contains(self._suspect) | lead.is_in(self._names)
        for i in np.flatnonzero(suspects.fill_null(False).to_numpy()).tolist():
            cells = [str(cell) for cell in rows.frame.row(i) if cell is not None]
            if (kind := self._kind(cells, int(rows.lines[i]))) is not _Kind.DATA:
                yield i, kind

    def _kind(self, cells: list[str], line: int) -> _Kind:
        if is_remark(cells):
            return _Kind.REMARK
        found = [fold(text) for cell in cells if (text := cell.strip(_PADDING))]
        names = [fold(name.strip(_PADDING)) for name in self._names]
        if found == names:
            return _Kind.HEADER
        if sorted(found) == sorted(names):
            raise FraudscoreError(
                f"{self._source}, line {line}: a second header, with the columns in another "
                "order; save each table as a file of its own"
            )
        if not re.match(TOTAL, cells[0]):
            return _Kind.DATA
        is_sure = re.match(_SURE_TOTAL, cells[0])
        if self._total_is_data and not is_sure:
            return _Kind.DATA
        rest = [cell.strip(" %") for cell in cells[1:] if not re.match(BLANK, cell.strip(" -"))]
        if not look_like_numbers(pl.Series(rest, dtype=pl.String)).all():
            return _Kind.DATA
        if is_sure:
            self._totals.add(line)
            return _Kind.REMARK
        return _Kind.TOTAL


def _numbers(cells: pl.DataFrame) -> Floats:
    """(2, rows, columns) each cell as a plain number, and as its digits alone.

    Digits add up in any notation, as long as a column has a fixed number of decimals.
    """
    cells = pl.DataFrame([bare_numbers(c.cast(pl.String).str.strip_chars()) for c in cells])
    forms = pl.all(), pl.all().str.replace_all(r"[^\d-]", "")
    return np.array([cells.select(f.cast(pl.Float64, strict=False)).to_numpy() for f in forms])


def _blanks(cells: pl.DataFrame) -> Flags:
    text = pl.all().cast(pl.String).str.strip_chars(" -").fill_null("")
    return cells.select(text.str.contains(BLANK)).to_numpy().astype(bool)


def _some(rows: Rows, places: list[int]) -> Rows:
    return rows._replace(frame=rows.frame[places, :], lines=rows.lines[places])
