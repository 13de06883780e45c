"""Reading a table's column of times, in whichever spelling it was saved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fraudscore.arrays import Floats
from fraudscore.errors import FraudscoreError
from fraudscore.inputs import times
from fraudscore.inputs.names import listing
from fraudscore.tables.chunks import Chunk
from fraudscore.tables.moments import as_text
from fraudscore.tables.reader import Table
from fraudscore.tables.sources import Source

_PLAIN_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?$"
# As spreadsheets write times: 31/01/2027 14:05, 1/31/27 2:05:00 PM, 31.01.2027, 2027/1/31 9:05.
_LOCAL = (
    r"^(?<a>\d{4}|\d{1,2})[-/.](?<b>\d{1,2})[-/.](?<c>\d{4}|\d{1,2})"
    r"(?:,?\s+(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?\s*(?<half>[AaPp][Mm])?)?$"
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DAY_NUMBERS = (
    (32_874, 55_000, "a spreadsheet's numbers for days"),  # From 1990 to 2050.
    (19_900_101, 20_501_231, "dates without their dashes"),
)


@dataclass(frozen=True)
class TimeColumn:
    """A column of times. It knows whether a date such as 03/04/2027 has its day first."""

    name: str
    day_first: bool | None = None  # None where the column has no such dates.

    def seconds(self, chunk: Chunk, *, blanks: bool = False, least: float = 0) -> Floats:
        """(n,) with NaN for a blank, where `blanks` allows one."""
        cells = chunk.columns([self.name]).to_series()
        if cells.dtype in (pl.Datetime, pl.Date):
            seconds = cells.dt.epoch("us").to_numpy() / 1e6
        elif cells.dtype.is_numeric():
            cells = cells.cast(pl.Float64).fill_nan(None)
            seconds = times.from_number(cells.to_numpy())
        else:
            seconds = self._from_text(cells := chunk.texts(self.name))
        if (bad := ~times.is_time(seconds, least) & ~(cells.is_null().to_numpy() & blanks)).any():
            cell = as_text(cells)[row := int(bad.argmax())]
            found = "an empty cell" if cell is None else listing([str(cell)])
            raise chunk.error(row, self.name, f"expected {times.EXPECTED}; found {found}")
        return np.asarray(seconds)

    def _from_text(self, cells: pl.Series) -> Floats:
        """polars reads the common spellings, and the rest are read one by one, as in a request."""
        seconds = times.from_number(cells.cast(pl.Float64, strict=False).to_numpy())
        for read in (_plain_iso, self._local, _named_month, _one_by_one):
            if len(rows := np.flatnonzero(np.isnan(seconds) & cells.is_not_null().to_numpy())):
                seconds[rows] = read(cells if len(rows) == len(cells) else cells.gather(rows))
        return np.asarray(seconds)

    def _local(self, cells: pl.Series) -> Floats:
        parts = cells.str.extract_groups(_LOCAL).struct.unnest()
        a, b, c, hour, minute = (
            pl.col(n).cast(pl.Int32) for n in ("a", "b", "c", "hour", "minute")
        )
        day, month = (a, b) if self.day_first else (b, a)
        if self.day_first is None:
            day = pl.when(a == b).then(day)
        year = pl.when(c < 70).then(c + 2000).when(c < 100).then(c + 1900).otherwise(c)
        year_first = pl.when(a >= 100).then(pl.format("{}-{}-{}", a, b, c))
        date = year_first.otherwise(pl.format("{}-{}-{}", year, month, day))
        half = pl.col("half").str.to_lowercase()
        hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
        clock = (hour * 3600 + minute * 60).fill_null(0)
        clock += pl.col("second").cast(pl.Float64).fill_null(0)
        midnight = date.str.to_date("%Y-%m-%d", strict=False).dt.epoch("s")
        seconds = pl.when(clock < times.DAY, minute.fill_null(0) < 60).then(midnight + clock)
        return parts.select(seconds).to_series().to_numpy()


def time_columns(name: str, tables: Sequence[Table]) -> dict[Source, TimeColumn]:
    """How to read this column in each table.

    Where a file's dates do not show whether the day comes first, it follows the other files of its
    folder, if they agree.
    """
    found = {table.source: _is_day_first(name, table) for table in tables}
    shown = {
        answer for source, answer in found.items() if source.is_part and isinstance(answer, bool)
    }
    columns = {}
    for source, answer in found.items():
        if isinstance(answer, FraudscoreError):
            if not source.is_part or len(shown) != 1:
                raise answer
            (answer,) = shown
        columns[source] = TimeColumn(name, answer)
    return columns


def _is_day_first(name: str, table: Table) -> bool | FraudscoreError | None:
    """Whether the dates have their day first, or None if the question does not arise.

    It reads until some date shows the answer. If none does, it returns the error to raise.
    """
    doubt = None
    for chunk in table.chunks():
        cells = as_text(chunk.columns([name]).to_series()).str.strip_chars()
        if cells.null_count() == len(cells):
            continue
        _refuse_day_numbers(chunk, name, cells.cast(pl.Float64, strict=False))
        if not cells.str.contains(r"^\d\d?[-/.]\d\d?[-/.]").any():
            break  # This table spells its times another way.
        parts = cells.str.extract_groups(_LOCAL).struct.unnest()
        a, b = (parts[part].cast(pl.Int32).fill_null(100) for part in "ab")
        if (day_first := ((a < 100) & (a > 12)).any()) or ((a < 100) & (b > 12)).any():
            return day_first
        if doubt is None and (differ := (a < 100) & (a != b)).any():
            row = differ.arg_true()[0]
            problem = (
                f"{listing([cells[row]])} may have the day or the month first, and no date in the "
                "column shows which; save the column in ISO 8601, as in 2027-04-03"
            )
            doubt = chunk.error(row, name, problem)
    return doubt


def _refuse_day_numbers(chunk: Chunk, name: str, numbers: pl.Series) -> None:
    """Refuse numbers that stand for days, which would all fall in 1970 if read as seconds."""
    for low, high, what in _DAY_NUMBERS:
        if numbers.null_count() < len(numbers) and numbers.is_between(low, high).all():
            problem = f"these look like {what}, not seconds since 1970; save the column in ISO 8601"
            raise chunk.error(0, name, problem)


def _named_month(cells: pl.Series) -> Floats:
    text = pl.first().str.replace_all(r"[-, ]+", " ")
    forms = (
        f"{day} {year}{clock}"
        for day in ("%d %B", "%B %d")
        for year in ("%y", "%Y")
        for clock in _CLOCKS
    )
    moments = pl.coalesce(
        text.str.to_datetime(form, time_unit="us", strict=False) for form in forms
    )
    return np.asarray(cells.to_frame().select(moments.dt.epoch("us")).to_series().to_numpy() / 1e6)


def _plain_iso(cells: pl.Series) -> Floats:
    text = pl.when(pl.first().str.contains(_PLAIN_ISO)).then(
        pl.first().str.replace(" ", "T", literal=True)
    )
    form = "%Y-%m-%dT%H:%M:%S%.f" + (
        "%#z" if cells[0].endswith("Z") or cells[0][-6:-5] in "+-" else ""
    )
    moments = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    return np.asarray(cells.to_frame().select(moments.dt.epoch("us")).to_series().to_numpy() / 1e6)


def _one_by_one(cells: pl.Series) -> Floats:
    return np.array([times.from_text(text) for text in cells])
