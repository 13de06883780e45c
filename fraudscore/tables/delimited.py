"""Reading CSV and TSV files.

polars reads a block in which each line is one full row. It would pad a short row in silence and
cannot say on which line a fault is, so any other block goes to the standard library's reader.
"""

import csv
import io
from collections import deque
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import numpy as np
import polars as pl

from fraudscore.errors import FraudscoreError
from fraudscore.tables.chunks import Chunk, column_names
from fraudscore.tables.formulas import unguarded
from fraudscore.tables.sources import Source

SEPARATORS = ",;\t"
AHEAD = 3  # Blocks in memory at a time.


class Delimited:
    """A CSV or TSV table. Its header is read, and its separator found, when it is opened."""

    def __init__(self, source: Source) -> None:
        self.source = source
        with closing(source.blocks(size=2**18)) as blocks:
            start = next(blocks, b"")
        # Only the header is taken from this text; bytes that are not UTF-8 are refused later.
        lines = io.StringIO(start.decode(errors="replace"), newline="").readlines()
        above = next((i for i, line in enumerate(lines) if line.strip(f'{SEPARATORS} "\r\n')), None)
        if above is None:
            raise FraudscoreError(f"{source} is empty")
        try:
            self.separator = max(
                SEPARATORS, key=lambda s: len(next(csv.reader(lines[above:], delimiter=s)))
            )
            records = csv.reader(lines[above:], delimiter=self.separator)
            header = next(records)
            self._header_lines = above + records.line_num
            sample = list(islice(records, 100))
        except csv.Error as error:
            raise FraudscoreError(
                f"{source}, near line {above + 1}: {error}; check its quotes"
            ) from None
        head = b"".join(start.splitlines(keepends=True)[: self._header_lines])
        source.text(head, 1)
        self._header_bytes = len(head)

        if all(_is_number(name) for name in header if name.strip()):
            raise FraudscoreError(f"{source} has no header: line {above + 1} must name the columns")
        # A column at the end with no name and no values is only a trailing separator.
        width = max(_width(row[: len(header)]) for row in [header, *sample])
        self.schema = pl.Schema(dict.fromkeys(column_names(source, header[:width]), pl.String))
        self._fields = max([width, *map(len, sample[:1])])

    def chunks(self, numeric: Collection[str] = ()) -> Iterator[Chunk]:
        """Cells are text, except that those of `numeric` columns may already be numbers."""
        line, unfinished = self._header_lines + 1, b""
        with closing(self._parsed_ahead(numeric)) as blocks:
            for block, frame in blocks:
                if unfinished:  # The block began inside quotes, so its frame means nothing.
                    block, unfinished = unfinished + block, b""
                    frame = self._regular(block, numeric)
                if frame is not None:
                    chunk = Chunk(self.source, frame, np.arange(line, line + len(frame)))
                    line += len(frame)
                else:
                    chunk, line, unfinished = self._irregular(block, line)
                if b"'" in block:
                    frame = chunk.frame.with_columns(unguarded(pl.col(pl.String)))
                    chunk = Chunk(self.source, frame, chunk.lines)
                if len(chunk.frame):
                    yield chunk
        if unfinished:
            raise FraudscoreError(f"{self.source}, line {line}: a quote is never closed")

    def _parsed_ahead(
        self, numeric: Collection[str]
    ) -> Generator[tuple[bytes, pl.DataFrame | None], None, None]:
        """Each block with its frame. The next few are parsed while the caller works on this one."""
        blocks = self.source.blocks(skip=self._header_bytes)
        with closing(blocks), ThreadPoolExecutor(AHEAD) as pool:
            started = ((block, pool.submit(self._regular, block, numeric)) for block in blocks)
            waiting = deque(islice(started, AHEAD))
            while waiting:
                block, frame = waiting.popleft()
                yield block, frame.result()
                waiting.extend(islice(started, 1))

    def _regular(self, block: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        def count(character: str) -> int:
            return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))

        names = self.schema.names()
        kinds = [pl.Float64 if name in numeric else pl.String for name in names]
        kinds += [pl.String] * (self._fields - len(names))
        if count('"') % 2 or (b"\r" in block and count("\r") != block.count(b"\r\n")):
            return None
        try:
            schema = {str(i): kind for i, kind in enumerate(kinds)}
            frame = pl.read_csv(block, has_header=False, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if len(frame) != count("\n"):
            return None
        if any(extra.null_count() < len(frame) for extra in frame.get_columns()[len(names) :]):
            return None
        last = frame.to_series(len(names) - 1)
        if last.has_nulls() or (last.dtype == pl.String and (last.str.strip_chars() == "").any()):
            # Only now can a row be short, or blank.
            texts = frame.select(pl.col(pl.String)).get_columns()
            quoted = sum(
                int(c.str.count_matches(self.separator, literal=True).sum()) for c in texts
            )
            blank = pl.all().cast(pl.String).str.strip_chars().fill_null("") == ""
            if count(self.separator) - quoted != len(frame) * (self._fields - 1):
                return None
            if frame.select(pl.all_horizontal(blank).any()).item():
                return None
        frame = frame[:, : len(names)]
        frame.columns = names
        return frame

    def _irregular(self, block: bytes, first: int) -> tuple[Chunk, int, bytes]:
        """The rows, the next line's number, and a last row whose quotes the block leaves open."""
        lines = io.StringIO(self.source.text(block, first), newline="").readlines()
        records = csv.reader(lines, delimiter=self.separator, strict=True)
        width, rows, starts, done = len(self.schema), [], [], 0
        try:
            for row in records:
                if filled := _width(row):
                    if filled > width or len(row) < width:
                        raise FraudscoreError(
                            f"{self.source}, line {first + done}: {_misfit(len(row), width)}"
                        )
                    rows.append(row[:width])
                    starts.append(first + done)
                done = records.line_num
        except csv.Error as error:
            if "unexpected end of data" not in str(error):
                raise FraudscoreError(
                    f"{self.source}, line {first + done}: {error}; check its quotes"
                ) from None
        frame = pl.DataFrame(rows, self.schema, orient="row").select(pl.all().replace("", None))
        chunk = Chunk(self.source, frame, np.array(starts, np.int64))
        return chunk, first + done, "".join(lines[done:]).encode()


def _width(row: list[str]) -> int:
    """The number of fields up to the last one that is not blank."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def _misfit(found: int, expected: int) -> str:
    if found < expected:
        return f"a short row: {found} fields where the header has {expected}"
    return (
        f"{found} fields where the header has {expected}; look for a title row above the header, "
        "decimal commas, or a separator in text that is not quoted"
    )


def _is_number(text: str) -> bool:
    return pl.Series([text.strip().replace(",", ".")]).cast(pl.Float64, strict=False)[0] is not None
