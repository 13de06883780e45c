"""The time of a payment, in seconds since 1970. One with no offset is in UTC."""

import math
import re
from datetime import UTC, datetime
from typing import Any

DAY = 86_400.0
LATEST = 7_258_118_400.0  # The year 2200. A later time is some other kind of number.
CALENDAR = 3e8  # In 1979. A column with earlier times counts seconds from a start of its own.
MAX_AHEAD = DAY  # A later payment would fade the totals of its keys before their time.
AHEAD = "is more than a day in the future"
_SPACED_ZONE = re.compile(r" (UTC$|(?=[-+]\d\d))")
EXPECTED = "a time in ISO 8601, such as 2027-01-31T12:00:00Z, or seconds since 1970"


def from_number(number: Any) -> Any:
    """Seconds from a number or an array. Larger numbers are milli-, micro- or nanoseconds."""
    return number / 1000.0 ** (1 * (number >= 1e11) + (number >= 1e14) + (number >= 1e17))


def from_datetime(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def from_text(text: str) -> float:
    """Seconds from a number or an ISO 8601 time, or NaN if the text is neither."""
    try:
        return float(from_number(float(text)))
    except ValueError:
        try:
            return from_datetime(datetime.fromisoformat(_SPACED_ZONE.sub("", text.strip())))
        except ValueError, OverflowError:
            return math.nan


def is_time(seconds: Any, least: float = 0) -> Any:
    return (seconds >= least) & (seconds < LATEST)


def as_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M")
