"""Reading an Excel workbook that has one sheet of data."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import listing
from fraudscore.tables.formats.file import BATCH_ROWS, EmptyError, File, Rows
from fraudscore.tables.formats.header import SAMPLE_ROWS, Header
from fraudscore.tables.sources import Source

_EXACT = 1e15  # Excel keeps 15 digits.


class Excel(File):
    """A sheet, read whole when it is opened. A column is numbers, dates or else text."""

    unit = "row"

    def __init__(self, source: Source) -> None:
        rows, lines = [], []
        for line, row in enumerate(_only_sheet(source), 1):
            if any(str(cell).strip() for cell in row):
                rows.append(row)
                lines.append(line)
        if not rows:
            raise EmptyError(source)
        sample = [[_text(cell) for cell in row] for row in rows[:SAMPLE_ROWS]]
        self.header = Header.find(sample, lines[:SAMPLE_ROWS])
        names, start = self.header.names(source), self.header.index + 1
        self._frame = pl.DataFrame(
            {name: _column([row[j] for row in rows[start:]]) for j, name in enumerate(names)}
        )
        self._lines = np.array(lines[start:], np.int64)
        self.schema = self._frame.schema
        self._typed = {
            name: self._lines[[type(row[j]) in (int, float) for row in rows[start:]]].tolist()
            for j, name in enumerate(names)
            if self.schema[name] == pl.String
        }

    def rows(self, numeric: Collection[str] = ()) -> Iterator[Rows]:
        for start in range(0, len(self._frame), BATCH_ROWS):
            batch = slice(start, start + BATCH_ROWS)
            yield Rows(self._frame[batch], self._lines[batch], lambda n: self._typed.get(n, []))


def _only_sheet(source: Source) -> Sequence[Sequence[object]]:
    """The rows of the one visible sheet that is not empty."""
    with source.open() as file:
        try:
            book = CalamineWorkbook.from_filelike(file)
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in shown]
        except CalamineError as error:
            raise FraudscoreError(f"cannot read {source} as a workbook: {error}") from None
    sheets = [sheet for sheet in sheets if sheet.start]
    if len(sheets) > 1:
        raise FraudscoreError(
            f"{source} has {len(sheets)} sheets of data, {listing(s.name for s in sheets)}; "
            "save the one to read as a file of its own"
        )
    return sheets[0].to_python(skip_empty_area=False) if sheets else []


def _column(cells: list[object]) -> pl.Series:
    kinds = {type(cell) for cell in cells if cell != ""}
    numbers = [cell for cell in cells if isinstance(cell, float) and abs(cell) < _EXACT]
    if numbers and len(numbers) == len(cells) - cells.count(""):
        values = pl.Series([None if cell == "" else cell for cell in cells], dtype=pl.Float64)
        return values.cast(pl.Int64) if all(map(float.is_integer, numbers)) else values
    texts = pl.Series([_text(cell) or None for cell in cells], dtype=pl.String)
    if kinds and kinds <= {date, datetime}:  # A time of midnight comes as a date.
        times = texts.str.replace(r"^.{10}$", "$0 00:00:00").str.to_datetime("%F %T%.f")
        return times if datetime in kinds else times.dt.date()
    return texts


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if abs(cell) >= _EXACT:  # It must not pass for a whole id.
        return np.format_float_scientific(cell, trim="-").upper()
    return str(cell).removesuffix(".0")
