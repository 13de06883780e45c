"""Stored dates and times as text, including the infinite ones of DuckDB and PostgreSQL."""

import polars as pl

_LAST_DAY = 95_000_000  # Counted from 1970. polars cannot print a day much beyond it.
_LIMITS = {"ms": _LAST_DAY * 86_400_000, "us": _LAST_DAY * 86_400_000_000, "ns": 2**63 - 2}
_DIGITS = {"ms": 3, "us": 6, "ns": 9}


def has_infinity(cells: pl.Series) -> bool:
    return cells.dtype in (pl.Date, pl.Datetime) and _infinite(cells).any()


def as_text(cells: pl.Series) -> pl.Series:
    """A column cast to text, with `infinity` or `-infinity` for a time beyond the calendar."""
    if not has_infinity(cells):
        return cells.cast(pl.String)
    form, infinite = "%F", _infinite(cells)
    if isinstance(kind := cells.dtype, pl.Datetime):  # As polars writes the others to CSV.
        form = f"%FT%T%.{_DIGITS[kind.time_unit]}f{'%z' if kind.time_zone else ''}"
    ticks = cells.to_physical()
    texts = ticks.set(infinite, None).cast(kind).dt.to_string(form)
    return texts.set(infinite, "infinity").set(infinite & (ticks < 0), "-infinity")


def _infinite(cells: pl.Series) -> pl.Series:
    limit = _LIMITS[cells.dtype.time_unit] if isinstance(cells.dtype, pl.Datetime) else _LAST_DAY
    return ~cells.to_physical().is_between(-limit, limit).fill_null(True)
