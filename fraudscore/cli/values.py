"""The types of the options' values, each with the words that say what was expected."""

import argparse
import math
from collections.abc import Callable
from datetime import datetime
from typing import Any


def _value(
    expected: str, read: Callable[[str], Any], holds: Callable[[Any], Any], *words: str
) -> Callable[[str], Any]:
    def parse(given: str) -> Any:
        if given in words:
            return given
        try:
            if holds(value := read(given)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, found {given!r}")

    return parse


text = _value("a value", str, bool)
finite = _value("a finite number", float, math.isfinite)
share = _value("a share between 0 and 1, such as 0.001", float, lambda v: 1e-12 <= v < 1)
shrinkage = _value("auto, or a number from 0 to 1", float, lambda v: 0 <= v <= 1, "auto")
knn = _value("auto, off, or a whole number from 1", int, lambda v: v >= 1, "auto", "off")
seed = _value("a whole number from 0", int, lambda v: 0 <= v < 2**63)
days = _value("a number of days, 0 or more", float, lambda v: 0 <= v < math.inf)
moment = _value(
    "a date or time such as 2027-01-31 or 2027-01-31T12:00Z", datetime.fromisoformat, bool
)
names = _value("names with commas between", lambda v: [n.strip() for n in v.split(",")], all)
