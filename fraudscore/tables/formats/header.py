"""Finding the header among the first rows of a text file or a sheet, and naming the columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import fold, listing
from fraudscore.tables.chunks import UNNAMED
from fraudscore.tables.notation import BLANK
from fraudscore.tables.sources import Source

SAMPLE_ROWS = 150
_TITLE_ROWS = 50  # At most this many are passed over.
# A number, an amount, a date or a time.
_VALUE = re.compile(r"\W*\d[\W\d]*([eET][\W\d]*\d)?Z?\W*")
_UNSPLIT = re.compile(r"[;\t|]|,\S")  # A sign that the row was split at the wrong separator.
_BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")

Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    """The first rows of a table that are not blank, and which of them names the columns."""

    rows: Sequence[Row]
    lines: Sequence[int]  # Where each row starts, from 1.
    index: int

    @classmethod
    def find(cls, rows: Sequence[Row], lines: Sequence[int]) -> Header:
        """The first row, unless a later row of names is wider and suits the rows below it."""
        best = 0
        for i, row in enumerate(rows[1 : _TITLE_ROWS + 1], 1):
            if _outranks(row, rows[best], rows[i + 1 : i + 21]):
                best = i
        return cls(rows, lines, best)

    @property
    def cells(self) -> Row:
        return self.rows[self.index]

    @property
    def below(self) -> Sequence[Row]:
        return self.rows[self.index + 1 :]

    def names(self, source: Source) -> list[str]:
        """A column at the end with no name and no values is only a trailing separator."""
        filled = _filled(self.cells)
        values = [cell for cell in filled if _VALUE.fullmatch(cell)]
        if len(values) == len(filled) or (
            values and len(set(filled)) < len(filled) and self._odd()
        ):
            raise FraudscoreError(
                f"{source} has no header: line {self.lines[self.index]} must name the columns"
            )
        end = max(width(row[: len(self.cells)]) for row in [self.cells, *self.below])
        return column_names(source, self.cells[:end])

    def doubt(self, wanted: Sequence[str]) -> str | None:
        """A sentence on why these columns were not found, if the choice of row is the cause."""
        for row, line in zip(self.rows, self.lines, strict=True):
            if {*map(fold, wanted)} <= {*map(fold, row)}:
                return f"Line {line} looks like the header; it must come first, with no title rows."
        if self._odd():
            return f"The file has no header: line {self.lines[self.index]} must name the columns."
        return None

    def _odd(self) -> bool:
        """Whether the header has a value wherever the row below it has, as a row of data would."""
        own, next_row = (
            {j for j, cell in enumerate(row) if _VALUE.fullmatch(cell)}
            for row in (self.cells, (self.below or [()])[0])
        )
        return bool(own) and len(own & next_row) >= len(next_row) / 2


def column_names(source: Source, header: Row) -> list[str]:
    """Names without padding, none empty and no two alike."""
    names = [name.strip() or f"{UNNAMED}{i}" for i, name in enumerate(header)]
    seen: set[str] = set()
    for name in names:
        if fold(name) in seen:
            raise FraudscoreError(
                f"{source}: duplicate column name {listing([name])}; the header must name each "
                "column once, whatever the letter case"
            )
        seen.add(fold(name))
    return names


def width(row: Row) -> int:
    """The number of fields up to the last one that is not blank."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def _filled(row: Row) -> list[str]:
    return [fold(cell) for cell in row if cell.strip()]


def _is_spaced(row: Row) -> bool:
    """Whether a space follows each separator, as it follows each comma of a sentence."""
    return width(row) > 1 and all(cell.startswith(" ") for cell in row[1 : width(row)])


def _is_unsplit(cell: str, below: Row) -> bool:
    """Whether this cell and most of those below it still hold a separator."""
    alike = sum(bool(_UNSPLIT.search(other)) for other in below)
    return bool(_UNSPLIT.search(_BRACKETS.sub("", cell))) and alike >= len(below) / 2


def _contrast(cell: str, below: Row) -> int:
    """1 for a name above values, -1 for a value above values, and otherwise 0."""
    others = [other for other in _filled(below) if not re.match(BLANK, other)]
    values = sum(bool(_VALUE.fullmatch(other)) for other in others)
    if values <= len(others) / 2 or re.match(BLANK, cell.strip()):
        return 0
    return -1 if _VALUE.fullmatch(cell) else 1


def _outranks(row: Row, earlier: Row, below: Sequence[Row]) -> bool:
    """Whether `row` is a header, and `earlier` only a title or a comment above it."""
    names, title = _filled(row), _filled(earlier)
    if len(shared := {*title} & {*names}) > 1 or "id" in shared:  # Two tables: drop neither.
        return False
    is_comment = earlier[0].startswith(("# ", "//")) and not any(map(_VALUE.fullmatch, names))
    is_indexed = not earlier[0].strip() and len(title) + 1 == width(earlier) == width(row)
    is_wider = len(names) > len(title) and not is_indexed
    is_sentence = _is_spaced(earlier) and not _is_spaced(row) and "id" not in title
    has_id = names[0] == "id" and "id" not in title
    if not (is_wider or is_comment or is_sentence or has_id) or row[0].startswith(("# ", "//")):
        return False
    columns = [[cells[j] for cells in below if j < len(cells)] for j in range(len(row))]
    if any(map(_is_unsplit, row, columns, strict=True)):
        return False
    if not (is_comment or has_id):
        # A row of data is wider than its header if it has a note in a column with no name.
        contrast = sum(map(_contrast, row, columns, strict=True))
        is_filled = all(len(_filled(cells)) > len(below) / 2 for cells in columns[len(title) :])
        is_short = len(earlier) < len(row) or (len(title) == 1 and is_filled)
        if contrast < 0 or (contrast == 0 and not (is_wider and is_short and "id" not in title)):
            return False
    if sum(not _VALUE.fullmatch(name) for name in names) <= len(names) / 2:
        return False
    if not below:
        return len(names) > 2 * len(title)
    return (
        sum(width(cells) <= len(row) and len(cells) >= width(row) for cells in below)
        > len(below) / 2
    )
