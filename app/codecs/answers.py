"""Encoding answers as JSON."""

from collections.abc import Iterator
from itertools import repeat
from operator import attrgetter

import msgspec
from numpy import ndarray

from fraudscore.answers import FIELDS, Answer, Answers

encode = msgspec.json.Encoder().encode
_COLUMNS = attrgetter(*FIELDS)


def each(answers: Answers) -> Iterator[Answer]:
    """The answers one by one, ready for `encode`."""
    columns = [
        cells.tolist()
        if (kind := type(cells)) is ndarray
        else cells
        if kind is list
        else repeat(cells)
        for cells in _COLUMNS(answers)
    ]
    return map(Answer, *columns, strict=False)
