"""Reading CSV and TSV files.

polars reads a block in which each line is one full row. It would pad a short row in silence and
cannot say on which line a fault is, so any other block goes to the standard library's reader.
"""

import csv
import io
import re
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import zip_longest

import numpy as np
import polars as pl

from fraudscore.arrays import Ints
from fraudscore.errors import FraudscoreError
from fraudscore.tables.formats.file import EmptyError, File, Rows
from fraudscore.tables.formats.header import SAMPLE_ROWS, Header, width
from fraudscore.tables.formulas import unguarded
from fraudscore.tables.notation import hints_at_thousands
from fraudscore.tables.remarks import is_remark
from fraudscore.tables.sources import Source

SEPARATORS = ",;\t|"
AHEAD = 3  # Blocks in memory at a time.
_EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


class Delimited(File):
    """A CSV or TSV table. Its header is read, and its separator found, when it is opened."""

    def __init__(self, source: Source) -> None:
        self.source = source
        with closing(source.blocks(size=2**18)) as blocks:
            start = next(blocks, b"")
        # Only the header is taken from this text; bytes that are not UTF-8 are refused later.
        lines = io.StringIO(start.decode(errors="replace"), newline="").readlines()
        separators = SEPARATORS
        if lines and (declared := _EXCEL_SEPARATOR.fullmatch(lines[0])):
            separators, lines[0] = declared[1], "\n"
        if not any(line.strip(f'{separators} "\r\n') for line in lines):
            raise EmptyError(source)
        present = [s for s in separators if s.encode() in start] or [separators[0]]
        samples = {s: sample for s in present if (sample := _sample(lines, s))}
        if not samples:
            raise FraudscoreError(f"{source}: the header never ends; check its quotes")
        self.separator = max(samples, key=lambda s: _merit(samples[s][0]))
        self.header, self._header_lines = samples[self.separator]
        head = b"".join(start.splitlines(keepends=True)[: self._header_lines])
        source.text(head, 1)
        self._header_bytes = len(head)

        names = pl.DataFrame({"name": self.header.names(source)}).select(unguarded(pl.first()))
        self.schema = pl.Schema(dict.fromkeys(names.to_series(), pl.String))
        self._fields = max([len(names), *map(len, self.header.below[:1])])
        self.plain = _is_plain(start[len(head) :], self.separator) and not any(
            map(hints_at_thousands, zip_longest(*self.header.below))
        )

    def rows(self, numeric: Collection[str] = ()) -> Iterator[Rows]:
        line, unfinished = self._header_lines + 1, b""
        with closing(self._parsed_ahead(numeric)) as blocks:
            for block, frame in blocks:
                if unfinished:  # The block began inside quotes, so its frame means nothing.
                    block, unfinished = unfinished + block, b""
                    frame = self._regular(block, numeric)
                if frame is not None:
                    lines: Ints = np.arange(line, line + len(frame))
                    line += len(frame)
                else:
                    (frame, lines, _), line, unfinished = self._irregular(block, line)
                if b"'" in block:
                    frame = frame.with_columns(unguarded(pl.col(pl.String)))
                if len(frame):
                    yield Rows(frame, lines)
        if unfinished:
            raise self._fault(
                line, unfinished.decode().partition("\n")[0], "a quote is never closed"
            )

    def _fault(self, line: int, text: str, problem: str) -> FraudscoreError:
        if '\\"' in text:
            problem = (
                'a quote is written as \\", as Spark does by default, and CSV needs ""; write the '
                """file with .option("escape", '"'), or as Parquet"""
            )
        return FraudscoreError(f"{self.source}, line {line}: {problem}")

    def _parsed_ahead(
        self, numeric: Collection[str]
    ) -> Generator[tuple[bytes, pl.DataFrame | None]]:
        """Each block with its frame. The next few are parsed while the caller works on this one."""
        blocks = self.source.blocks(skip=self._header_bytes)
        with closing(blocks), ThreadPoolExecutor(AHEAD) as pool:
            yield from pool.map(lambda b: (b, self._regular(b, numeric)), blocks, buffersize=AHEAD)

    def _regular(self, block: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        def count(character: str) -> int:
            return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))

        names = self.schema.names()
        kinds = [pl.Float64 if name in numeric else pl.String for name in names]
        kinds += [pl.String] * (self._fields - len(names))
        if b"\r" in block and count("\r") != block.count(b"\r\n"):
            return None
        if b'"' in block and not _quotes_end_cells(block, self.separator):
            return None
        try:
            schema = {str(i): kind for i, kind in enumerate(kinds)}
            frame = pl.read_csv(block, has_header=False, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            return self._regular(block, ()) if numeric else None  # A cell may be `NA` or `$5`.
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

    def _irregular(self, block: bytes, first: int) -> tuple[Rows, int, bytes]:
        """The rows, the next line's number, and a last row whose quotes the block leaves open."""
        lines = io.StringIO(self.source.text(block, first), newline="").readlines()
        records = csv.reader(lines, delimiter=self.separator, strict=True)
        fields, rows, starts, done = len(self.schema), [], [], 0
        try:
            for row in records:
                if (filled := width(row)) and (len(row) == fields or not is_remark(row)):
                    if filled > fields or len(row) < fields:
                        problem = _misfit(len(row), fields, self.separator)
                        raise self._fault(first + done, lines[done], problem)
                    rows.append(row[:fields])
                    starts.append(first + done)
                done = records.line_num
        except csv.Error as error:
            if "unexpected end of data" not in str(error):
                problem = f"{error}; check its quotes"
                raise self._fault(first + done, lines[done], problem) from None
        frame = pl.DataFrame(rows, self.schema, orient="row").select(pl.all().replace("", None))
        return Rows(frame, np.array(starts, np.int64)), first + done, "".join(lines[done:]).encode()


def _sample(lines: list[str], separator: str) -> tuple[Header, int] | None:
    """The header that this separator gives, and the number of the line on which it ends."""
    records = csv.reader(lines, delimiter=separator)
    rows, starts, ends, done = [], [], [], 0
    with suppress(csv.Error):  # With the right separator, it is reported when the rows are read.
        for row in records:
            if width(row):
                rows.append(row)
                starts.append(done + 1)
                ends.append(records.line_num)
            if len(rows) == SAMPLE_ROWS:
                break
            done = records.line_num
    if not rows:
        return None
    header = Header.find(rows, starts)
    return header, ends[header.index]


def _quotes_end_cells(block: bytes, separator: str) -> bool:
    """Whether each closing quote ends its cell or is doubled. polars would drop any other."""
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    after = data.take(quotes[1::2] + 1, mode="clip").tobytes()
    return len(quotes) % 2 == 0 and not after.translate(None, f'{separator}"\r\n'.encode())


def _is_plain(rows: bytes, separator: str) -> bool:
    """Whether these first rows give no reason to doubt that a point is a decimal point."""
    if separator == ",":
        return not re.search(rb'"[^",\n]*\d,\d', rows)
    if re.search(rb",(?<=\d,)\d", rows):
        return False
    # Semicolons come from countries that may write a thousand as 1.000.
    sure = rb'(?m)(^|;)[" -]*(\d*\.(\d\d?|\d{4,})|0\.\d+)"?(;|\r|$)'
    return separator != ";" or b"." not in rows or bool(re.search(sure, rows))


def _merit(header: Header) -> tuple[bool, int]:
    """The right separator splits the rows as well as the header, and splits the header most."""
    split = sum(len(row) > 1 for row in header.below)
    return split >= len(header.below) / 2 and len(header.cells) > 1, len(header.cells)


def _misfit(found: int, expected: int, separator: str) -> str:
    if found < expected:
        return f"a short row: {found} fields where the header has {expected}"
    causes = "decimal commas or thousands separators, or for " if separator == "," else ""
    return (
        f"{found} fields where the header has {expected}; look for {causes}text that holds the "
        f"separator {separator!r}, and put such cells in quotes"
    )
