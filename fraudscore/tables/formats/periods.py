"""The periods of pandas, which Parquet stores as counts from 1970, as the text pandas shows."""

import json
import re

import numpy as np
import polars as pl
import pyarrow as pa

_PERIOD = "pandas.period"
_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "m", "H": "m", "min": "m", "T": "m"}
_WEEK_ENDS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]


def frequency(field: pa.Field) -> str | None:
    """The frequency of a column of pandas periods, or None for any other column."""
    if getattr(field.type, "extension_name", None) == _PERIOD:
        return str(field.type.freq)
    notes = field.metadata or {}
    if notes.get(b"ARROW:extension:name") == _PERIOD.encode():
        return str(json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return None


def period_texts(counts: pl.Series, frequency: str) -> pl.Series | None:
    """None for periods other than years, quarters, months, weeks, days, hours and minutes."""
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    if unit == "Q":
        return (counts // 4 + 1970).cast(pl.String) + "Q" + (counts % 4 + 1).cast(pl.String)
    if unit == "W":
        last = counts * 7 - 4 + _WEEK_ENDS.index(end or "SUN")
        return (last - 6).cast(pl.Date).cast(pl.String) + "/" + last.cast(pl.Date).cast(pl.String)
    if unit not in _UNITS:
        return None
    ticks = counts.fill_null(0).to_numpy() * (60 if unit in ("h", "H") else 1)
    texts = np.datetime_as_string(ticks.astype(f"datetime64[{_UNITS[unit]}]")).tolist()
    return pl.Series(texts, dtype=pl.String).str.replace("T", " ").set(counts.is_null(), None)
