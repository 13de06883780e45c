"""Reading JSON Lines: one object a line. A key that a line lacks is a blank."""

from collections.abc import Collection, Iterator

import msgspec
import numpy as np
import polars as pl

from fraudscore.errors import FraudscoreError
from fraudscore.tables.chunks import Chunk, column_names
from fraudscore.tables.sources import Source


class JsonLines:
    """A JSON Lines table, whose columns are all the keys that any line has."""

    def __init__(self, source: Source) -> None:
        """Reads the whole file once, because a key may first appear on its last line."""
        self.source = source
        decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
        keys: dict[str, msgspec.Raw] = {}
        for numbers, lines in self._lines():
            for number, line in zip(numbers, lines, strict=True):
                try:
                    keys |= decoder.decode(line)
                except (ValueError, RecursionError) as error:
                    raise FraudscoreError(
                        f"{source}, line {number}: expected one JSON object a line ({error})"
                    ) from None
        self._keys = list(keys)
        self.schema = pl.Schema(dict.fromkeys(column_names(source, self._keys), pl.String))

    def chunks(self, numeric: Collection[str] = ()) -> Iterator[Chunk]:
        # Read as text: a numeric column would take `true` for 1, and a word for a blank.
        schema = dict.fromkeys(self._keys, pl.String)
        for numbers, lines in self._lines():
            try:
                frame = pl.read_ndjson(b"\n".join(lines), schema=schema)
            except pl.exceptions.PolarsError as error:
                raise FraudscoreError(
                    f"{self.source}, lines {numbers[0]} to {numbers[-1]}: {error}"
                ) from None
            frame.columns = self.schema.names()
            yield Chunk(self.source, frame, np.array(numbers))

    def _lines(self) -> Iterator[tuple[list[int], list[bytes]]]:
        first = 1
        for block in self.source.blocks():
            self.source.text(block, first)
            lines = block.splitlines()
            if kept := [i for i, line in enumerate(lines) if line.strip()]:
                yield [first + i for i in kept], [lines[i] for i in kept]
            first += len(lines)
