"""Categories: from text to a code, and from a code to two features.

A code is a 61-bit hash of the text, kept in the bits of a float64 so that it travels in the same
array as the numbers. The artifact holds codes and never text.
"""

import math
import re
import struct
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Self

import numpy as np

from fraudscore.arrays import Floats, Ints

_DECIMAL = re.compile(r"\+?(-?)0*([0-9]+)(?:(\.[0-9]*[1-9])0*|\.0*)?")
_BITS, _FLOAT = struct.Struct("<Q"), struct.Struct("<d")


def canonical(text: str) -> str:
    """One spelling for each value, whichever tool has saved it.

    >>> [canonical(text) for text in (" 5411", "5411.0", "0742", "TRUE", "No\\xa0card")]
    ['5411', '5411', '742', 'true', 'No card']
    """
    text = unicodedata.normalize("NFKC", text).strip()
    if len(text) < 40 and (number := _DECIMAL.fullmatch(text)):
        return f"{number[1]}{number[2]}{number[3] or ''}"
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text


def code(text: str | None) -> float:
    """The code of a text, which is a positive, finite float, or NaN for a blank."""
    return _remembered(text) if text and len(text) <= 64 else _code(text or "")


def _code(text: str) -> float:
    if not (text := canonical(text)):
        return math.nan
    (bits,) = _BITS.unpack(blake2b(text.encode(errors="replace"), digest_size=8).digest())
    return float(_FLOAT.unpack(_BITS.pack(bits >> 2 | 1 << 52))[0])


_remembered = lru_cache(maxsize=2**16)(_code)


@dataclass(frozen=True, eq=False)
class Categories:
    """What training learnt of the common values of each category, laid end to end.

    Each category's first entry has the code 0, and stands for every rare, unseen or blank value.
    """

    starts: Ints  # (categories + 1,)
    codes: Floats  # (entries,) ascending within each category
    ratios: Floats  # (entries,) log2 of the value's fraud rate over the overall one
    frequencies: Floats  # (entries,) log2 of the number of rows; 0 for a rare value

    @classmethod
    def joined(cls, tables: list[tuple[Floats, Floats, Floats]]) -> Self:
        starts = np.cumsum([0, *(len(codes) for codes, _, _ in tables)])
        return cls(starts, *map(np.concatenate, zip(*tables, strict=True)))

    def entries(self, category: int, codes: Floats) -> Ints:
        start, stop = self.starts[category : category + 2]
        known = self.codes[start:stop]
        place = known.searchsorted(codes)
        entries: Ints = start + place * (known.take(place, mode="clip") == codes)
        return entries

    def is_sound(self, count: int) -> bool:
        size = self.codes.size
        return (
            self.starts.shape == (count + 1,)
            and self.codes.shape == self.ratios.shape == self.frequencies.shape == (size,)
            and (self.starts[0], self.starts[-1]) == (0, size)
            and bool((np.diff(self.starts) > 0).all())
        )
