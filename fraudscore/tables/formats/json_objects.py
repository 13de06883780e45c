"""Reading JSON: an array of objects, or one object a line. A missing key is a blank."""

import re
from collections.abc import Collection, Iterator
from functools import cache

import msgspec
import numpy as np
import polars as pl

from fraudscore.errors import FraudscoreError
from fraudscore.tables.chunks import Typed
from fraudscore.tables.formats.file import BATCH_ROWS, EmptyError, File, Rows
from fraudscore.tables.formats.header import column_names
from fraudscore.tables.sources import BOM, Source

_STRING_OR_NON_FINITE = re.compile(rb'"(?:\\.|[^"\\\n])*"|NaN|-?Infinity')
_NON_FINITE = {b"NaN": b"null", b"Infinity": b'"inf"', b"-Infinity": b'"-inf"'}


class JsonObjects(File):
    """A table whose columns are all the keys that any of its objects has."""

    def __init__(self, source: Source) -> None:
        """Reads the whole file once, because a key may first appear in its last object."""
        self.source = source
        with source.open() as file:
            start = file.read(4096).removeprefix(BOM).lstrip()
        if start.startswith((b"[", b"{\n", b"{\r")):
            self.unit = "row"
        decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
        keys: dict[str, msgspec.Raw] = {}
        count = 0
        for numbers, objects in self._objects():
            count += len(objects)
            for number, text in zip(numbers, objects, strict=True):
                try:
                    keys |= decoder.decode(text)
                except (ValueError, RecursionError) as error:
                    raise FraudscoreError(
                        f"{source}, {self.unit} {number}: expected one JSON object a {self.unit} "
                        f"({error})"
                    ) from None
        if not keys:
            raise EmptyError(source)
        if count == 1:
            _refuse_wrapper(source, keys)
        self._keys = list(keys)
        self.schema = pl.Schema(dict.fromkeys(column_names(source, self._keys), pl.String))

    def rows(self, numeric: Collection[str] = ()) -> Iterator[Rows]:
        # Read as text: a numeric column would take `true` for 1, and a word for a blank.
        schema = dict.fromkeys(self._keys, pl.String)
        for numbers, objects in self._objects():
            try:
                frame = pl.read_ndjson(b"\n".join(objects), schema=schema)
            except pl.exceptions.PolarsError as error:
                raise FraudscoreError(
                    f"{self.source}, {self.unit}s {numbers[0]} to {numbers[-1]}: {error}"
                ) from None
            frame.columns = self.schema.names()
            yield Rows(frame, np.array(numbers), self._typed(numbers, objects))

    def _typed(self, places: list[int], objects: list[bytes]) -> Typed:
        """The objects are decoded again only if a column's notation is in doubt."""
        keys = dict(zip(self.schema, self._keys, strict=True))
        decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
        rows = cache(lambda: list(zip(places, map(decode, objects), strict=True)))

        def typed(name: str) -> list[int]:
            key = keys.get(name, name)
            return [at for at, row in rows() if key in row and bytes(row[key])[0] in b"-0123456789"]

        return typed

    def _objects(self) -> Iterator[tuple[list[int], list[bytes]]]:
        """Some objects at a time, each as one line, with their places."""
        return self._of_lines() if self.unit == "line" else self._of_document()

    def _of_lines(self) -> Iterator[tuple[list[int], list[bytes]]]:
        first = 1
        for block in self.source.blocks():
            self.source.text(block, first)
            lines = _strict(block).splitlines()
            if kept := [i for i, line in enumerate(lines) if line.strip()]:
                yield [first + i for i in kept], [lines[i] for i in kept]
            first += len(lines)

    def _of_document(self) -> Iterator[tuple[list[int], list[bytes]]]:
        with self.source.open() as file:
            data = file.read().removeprefix(BOM)
        self.source.text(data, 1)
        if data[:4096].lstrip().startswith(b"{"):
            data = b"[%b]" % data
        try:
            items = msgspec.json.decode(_strict(data), type=list[msgspec.Raw])
        except (ValueError, RecursionError) as error:
            raise FraudscoreError(f"{self.source}: {error}") from None
        for start in range(0, len(items), BATCH_ROWS):
            # A line end in JSON is never part of a string.
            batch = [
                bytes(raw).translate(None, b"\r\n") for raw in items[start : start + BATCH_ROWS]
            ]
            yield list(range(start + 1, start + 1 + len(batch))), batch


def _strict(data: bytes) -> bytes:
    """Python writes NaN for a blank, and Infinity, though JSON has neither."""
    if b"NaN" not in data and b"Infinity" not in data:
        return data
    return _STRING_OR_NON_FINITE.sub(lambda found: _NON_FINITE.get(found[0], found[0]), data)


def _refuse_wrapper(source: Source, only: dict[str, msgspec.Raw]) -> None:
    """A lone object may be a whole table, by columns or under a key, and not one row."""
    starts = [b"".join(bytes(value)[:200].split())[:2] for value in only.values()]
    nested = sum(start[:1] in b"[{" for start in starts)
    if nested > len(starts) / 2 or (len(starts) < 8 and {b"[{", b"[["} & set(starts)):
        raise FraudscoreError(
            f"{source} is one JSON object with tables or columns in it; write an array with one "
            "object for each row, as pandas does with orient='records'"
        )
