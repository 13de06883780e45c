"""Decoding the query string of a scoring request."""

import math
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl

from app.codecs.json_text import NUMBER
from app.errors import InvalidError
from fraudscore.inputs.names import listing

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Query(NamedTuple):
    """What a request asks for, besides its payments."""

    threshold: float | None = None
    explain: bool = False
    dry_run: bool = False  # Score, but record and count nothing.


@lru_cache(maxsize=64)
def parse_query(text: bytes) -> Query:
    given: dict[str, float | bool] = {}
    for name, value in parse_qsl(text.decode("latin-1"), keep_blank_values=True):
        place = ["query", name[:40]]
        if name not in Query._fields:
            known = ", ".join(Query._fields)
            raise InvalidError(place, f"unknown query parameter {listing([name])}; use {known}")
        if name in given:
            raise InvalidError(place, f"{name} is given twice")
        if name == "threshold":
            value = value.replace("e ", "e+")  # A plus sign that was not escaped.
            if not (NUMBER.fullmatch(value) and math.isfinite(float(value))):
                raise InvalidError(place, "threshold must be a finite number")
            given[name] = float(value)
        elif value.lower() in _BOOLEANS:
            given[name] = _BOOLEANS[value.lower()]
        else:
            raise InvalidError(place, f"{name} must be true or false")
    return Query._make((Query._field_defaults | given).values())
