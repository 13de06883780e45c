"""Numbers as people write them: decimal commas, thousands separators and a currency sign.

`1,234` can be read in two ways, so no cell is read on its own. The first cell of a column that has
only one reading, such as `0,5` or `1,234.00`, settles the decimal mark for the whole column.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

import polars as pl

from fraudscore.inputs.names import listing

# As R, NumPy, pandas, SQL, Hive, Excel and Weka write a blank. `-` is an accountant's zero.
BLANK = r"(?i)^(|na|n/a|#n/a|<na>|[-+]?nan|null|\(null\)|none|nil|\\N|\?)$"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|CAD|AUD|JPY|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|kr|zł|Kč"
_SPACED = r"[1-9]\d{0,2}([\s'\u2019]\d{3})+"
_FORMS = {  # By decimal mark. India groups its digits in twos, but for the last three.
    ".": rf"^[-+]?(\d*|{_SPACED}|[1-9]\d{{0,2}}(,\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})(\.\d*)?",
    ",": rf"^[-+]?(\d*|{_SPACED}|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d+)?",
}
_THOUSANDS = re.compile(r"[-+]?(0|[1-9]\d{0,2}(\.\d{3})*)")
_HINT_ROWS = 2000
_MARKS = {".": "point", ",": "comma"}


class Notation:
    """How the text columns of one table write their numbers, found out when it is first needed."""

    def __init__(self, frames: Callable[[], Iterator[pl.DataFrame]], *, plain: bool) -> None:
        """In a `plain` table nothing hints at decimal commas, so `1.234` is what it seems."""
        self.plain, self._frames = plain, frames
        self.wanted: set[str] = set()  # The columns that are read as numbers.
        self._marks: dict[str, str] = {}
        self._signs: dict[str, str] = {}
        self._unsettled = defaultdict[str, set[str]](set)  # Marks and signs in two-way cells.
        self._surveyed = False

    def notice(self, first: pl.DataFrame) -> None:
        """Clear `plain` if the first rows show decimal commas or thousands separators."""
        if self.plain and (texts := [c.head(_HINT_ROWS) for c in first if c.dtype == pl.String]):
            cells = pl.concat(texts).alias("")  # polars takes a name like `^a$` for a pattern.
            if len(found := cells.filter(cells.str.contains(",", literal=True))):
                self.plain = not look_like_numbers(found.str.strip_chars()).any()
            self.plain = self.plain and not any(map(hints_at_thousands, texts))

    def read(self, cells: pl.Series) -> pl.Series:
        """The floats for cells that `without_blanks` gave, with null where one cannot be read."""
        values = cells.cast(pl.Float64, strict=False)
        is_simple = values.null_count() == cells.null_count()
        if is_simple and self.plain:
            return values
        mark = self._mark(cells.name) if cells.str.contains(r"\d[.,]|[.,]\d").any() else "."
        if mark == "," and not cells.str.contains(".", literal=True).any():
            values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            if values.null_count() == cells.null_count():
                return values
        if is_simple and mark == ".":
            return values
        bare = bare_numbers(cells)
        values = _parse(bare, mark or ".")
        if mark is None:
            values = values.set(bare.str.contains("[.,]"), None)
        signs = cells.str.extract(_CURRENCY, 0)
        if len(found := signs.filter(values.is_not_null()).drop_nulls()):
            values = values.set(signs != self._signs.setdefault(cells.name, found[0]), None)
        return values

    def objection(self, name: str, cell: str) -> str | None:
        """Why `read` refused a cell that could be a number elsewhere."""
        cells, shown = pl.Series([cell]), listing([cell])
        readings = {mark: _parse(bare_numbers(cells), mark)[0] for mark in _FORMS}
        if all(value is None for value in readings.values()):
            return None
        sign = cells.str.extract(_CURRENCY, 0)[0]
        if sign and sign != (first := self._signs.get(name, sign)):
            return f"{shown} is in {sign} and others are in {first}; convert them to one currency"
        if (mark := self._mark(name)) is None:
            low, high = sorted(value or 0 for value in readings.values())
            return (
                f"{shown} may mean {low:g} or {high:g}, and the column does not show which; "
                "save it with a decimal point and no thousands separator"
            )
        if readings[mark] is None:
            return (
                f"{shown} does not fit the decimal {_MARKS[mark]} of the cells above it; "
                "write the whole column in one way"
            )
        return None

    def _mark(self, name: str) -> str | None:
        """The column's decimal mark, or None if nothing shows it."""
        if name not in self._marks and not self._surveyed:
            for frame in self._frames():
                for cells in frame:
                    if cells.dtype == pl.String and cells.name not in self._marks:
                        self._survey(cells.name, without_blanks(cells.alias("")))
                if name in self._marks:
                    break
            else:
                self._surveyed = True
        if name in self._marks:
            return self._marks[name]
        # Three decimals throughout are likely enough, if the other numbers use the same mark. A
        # lone column with commas may hold lists, such as `1,2`. That the mark separates thousands
        # is never concluded from other columns.
        others = Counter(mark for other, mark in self._marks.items() if other in self.wanted)
        seen = self._unsettled[name]
        if seen == {","} and others[","] > 1 and not others["."]:
            return ","
        if seen <= {"."} and (self.plain or others["."] > others[","]):
            return "."
        return None

    def _survey(self, name: str, cells: pl.Series) -> None:
        cells = cells.drop_nulls()
        if self.plain and not cells.cast(pl.Float64, strict=False).has_nulls():
            if cells.str.contains(".", literal=True).any():
                self._marks[name] = "."
            return
        bare = bare_numbers(cells)
        point, comma = (_parse(bare, mark).is_not_null() for mark in ".,")
        if (point | comma).sum() <= len(cells) / 2:
            return
        if len(settling := (point != comma).arg_true()):
            self._marks[name] = "." if point[settling[0]] else ","
            return
        two_way = cells.filter(point & bare.str.contains("[.,]"))
        self._unsettled[name].update(two_way.str.extract("[.,]", 0).unique())
        self._unsettled[name].update(two_way.str.extract(_CURRENCY, 0).drop_nulls().unique())


def hints_at_thousands(column: Iterable[str | None]) -> bool:
    """Whether every point could separate thousands, in a column that decimals would not explain.

    A program that writes the zeros of `12.500` as decimals also writes `950.000`, and not `950`.
    """
    has_whole = has_zeros = False
    for cell in column:
        if _THOUSANDS.fullmatch(cell := (cell or "").strip()):
            has_whole |= "." not in cell and cell != "0"
            has_zeros |= "." in cell and cell.endswith("0")
        elif not re.match(BLANK, cell):
            return False
    return has_whole and has_zeros


def without_blanks(cells: pl.Series) -> pl.Series:
    """Text without padding, and with null for an empty cell and for a word such as `NA`."""
    cells = cells.str.strip_chars()
    return cells.set(cells.str.contains(BLANK), None)


def look_like_numbers(cells: pl.Series) -> pl.Series:
    """Whether each cell is a number in some notation."""
    bare = bare_numbers(cells)
    return _parse(bare, ".").is_not_null() | _parse(bare, ",").is_not_null()


def bare_numbers(cells: pl.Series) -> pl.Series:
    """Without a currency sign, and with an accountant's `(5)` or `5-` as `-5` and `$-` as `0`."""
    if not cells.str.contains(r"[^\d.,+-]|-$").any():
        return cells
    cells = cells.str.replace(rf"^(?:(?:{_CURRENCY})\s*-|-\s*(?:{_CURRENCY}))$", "0")
    cells = cells.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", "-${1}")
    cells = cells.str.replace(rf"^([-+]?)\s*(?:{_CURRENCY})\s*|\s*(?:{_CURRENCY})$", "${1}")
    return cells.str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}")


def _parse(bare: pl.Series, mark: str) -> pl.Series:
    fits = bare.str.contains(_FORMS[mark] + r"([eE][-+]?\d+)?$")
    digits = bare.str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(",", ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~fits, None)
