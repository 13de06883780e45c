"""Telling the rows of data in a text file or a sheet from footers, totals and repeated headers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

import numpy as np
import polars as pl

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import fold
from fraudscore.tables.chunks import TOTAL
from fraudscore.tables.formats.file import Rows
from fraudscore.tables.notation import BLANK, look_like_numbers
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
    """One pass over a table's rows, which adds the line of each row of totals to `totals`."""

    def __init__(self, source: Source, header: Sequence[str], totals: set[int]) -> None:
        self._source, self._totals = source, totals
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
                    self._drop(*held, _some(rows, waiting))
                    held, waiting = [], []
                elif kind is _Kind.TOTAL:
                    if self._total_is_data:
                        continue
                    waiting.append(i)
                keep[i : (start := i + 1)] = False
            if keep.any():
                yield rows if keep.all() else _some(rows, np.flatnonzero(keep).tolist())
            if waiting:
                held.append(_some(rows, waiting))
        self._drop(*held)

    def _drop(self, *totals: Rows) -> None:
        self._totals.update(line for rows in totals for line in rows.lines.tolist())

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


def _some(rows: Rows, places: list[int]) -> Rows:
    return rows._replace(frame=rows.frame[places, :], lines=rows.lines[places])
