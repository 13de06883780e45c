"""Decoding raw payments, which have text and a time beside their numbers."""

import math
import time
from typing import Any

import msgspec
from msgspec import Raw

from app.codecs.json_text import KINDS
from app.codecs.payments import Parser, Payment
from app.errors import InvalidError
from fraudscore.inputs import times
from fraudscore.inputs.categories import code
from fraudscore.inputs.description import NUMERIC, Input, Inputs

Sent = str | int | float | bool | None

_SCALAR = msgspec.json.Decoder(Sent)


class RawParser(Parser):
    """Gives each text its code and each time its seconds, and keeps both as they were sent."""

    def __init__(self, inputs: Inputs) -> None:
        self._others = [j for j, column in enumerate(inputs.columns) if column.kind not in NUMERIC]
        super().__init__(inputs)

    def _type(self, column: Input) -> Any:
        return super()._type(column) if column.kind in NUMERIC else Sent

    def _cell(self, column: Input, text: Raw) -> Any:
        if column.kind in NUMERIC:
            return super()._cell(column, text)
        try:
            return _SCALAR.decode(text)
        except ValueError:
            found = KINDS.get(chr(memoryview(text)[0]), "one that is out of range")
            message = f"{column.name} must be text or a number; found {found}"
            raise InvalidError(["body", column.name], message) from None

    def parse(self, text: bytes | Raw) -> Payment:
        cells, inputs = list(self._cells(text)), self._inputs
        sent = [cells[j] for j in self._others]
        for j, cell in zip(self._others, sent, strict=True):
            cells[j] = seconds(inputs, cell) if j == inputs.time else coded(cell)
        count, amount = self._count, cells[self._amount_at]
        return self._pack(*cells[:count]), cells[count], amount if amount == amount else None, sent


def coded(cell: Sent) -> float:
    return code(cell if cell is None or isinstance(cell, str) else str(cell))


def seconds(inputs: Inputs, cell: Sent) -> float:
    moment = math.nan if cell is None else times.from_text(str(cell))
    if not times.is_time(moment, inputs.columns[inputs.time or 0].least):
        problem = f"must be {times.EXPECTED}"
    elif inputs.roles.keys and moment > time.time() + times.MAX_AHEAD:
        problem = times.AHEAD
    else:
        return moment
    name = inputs.names[inputs.time or 0]
    raise InvalidError(["body", name], f"{name} {problem}")
