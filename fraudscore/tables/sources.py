"""Where one file of a table is, and how its bytes are opened."""

import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any
from urllib.parse import unquote

from isal import igzip_threaded, isal_zlib

from fraudscore.errors import FraudscoreError

FORMATS = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".parquet": "parquet",
    ".xlsx": "excel",
    ".json": "json_objects",
    ".jsonl": "json_objects",
    ".ndjson": "json_objects",
}
BOM = b"\xef\xbb\xbf"
BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 16 * 2**20
_WORKBOOKS = {  # By their first bytes.
    b"PK\x03": "an Excel workbook or a zip file; end its name in .xlsx or .zip",
    b"\xd0\xcf\x11": "an old Excel workbook; save it as .xlsx",
}
_GZIP = re.compile(r"\.(gz|gzip)$")
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "")
_UNREADABLE: Any = (
    OSError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    isal_zlib.error,
)


@dataclass(frozen=True)
class Source:
    """Where a table's bytes are: a file, perhaps compressed, or a member of a zip file."""

    path: Path
    member: str | None = None  # A name inside the zip file at `path`.
    partitions: tuple[tuple[str, str | None], ...] = ()  # From the `name=value` folders above it.
    is_part: bool = False  # One of many files that a program wrote as one table.

    @classmethod
    def at(cls, path: Path, member: str | None = None, *, is_part: bool = False) -> Source:
        """The source at a path as the user gave it, with what its folders and its name say."""
        folders = (*path.parent.parts, *PurePath(member or "").parent.parts)
        pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name[1:])
        partitions = {name: None if value in _NO_VALUE else value for name, value in pairs}
        return cls(path, member, (*partitions.items(),), is_part or path.name.startswith("part-"))

    def __str__(self) -> str:
        return f"{self.path}:{self.member}" if self.member else str(self.path)

    @property
    def format(self) -> str:
        suffix = PurePath(_GZIP.sub("", (self.member or self.path.name).lower())).suffix
        if not suffix and (self.member or self.path.is_file()):
            with self.open() as file:  # Athena and Hive give their Parquet files no extension.
                if file.read(4) == b"PAR1":
                    return "parquet"
        if suffix not in FORMATS:
            if not self.path.exists():
                raise FraudscoreError(f"cannot read {self}: No such file or directory")
            raise FraudscoreError(
                f"{self}: the extension does not name a table format; "
                f"expected {', '.join(FORMATS)}, one of these with .gz, or .zip"
            )
        return FORMATS[suffix]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with unpacking(self), ExitStack() as stack:
            file: Any = stack.enter_context(self.path.open("rb"))
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(self.member))
            # pandas and polars give such a name to a Parquet file that is compressed inside.
            if _GZIP.search(str(self).lower()) and file.peek(4)[:4] != b"PAR1":
                file = stack.enter_context(igzip_threaded.open(file, "rb"))
            yield file

    def blocks(self, *, size: int | None = None, skip: int = 0) -> Generator[bytes]:
        """The text as blocks of whole lines, less any byte-order mark and `skip` more bytes."""
        with self.open() as file:
            rest = file.read(3).removeprefix(BOM)
            if rest in _WORKBOOKS:
                raise FraudscoreError(f"{self} is not text but {_WORKBOOKS[rest]}")
            if rest.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in rest:
                raise FraudscoreError(f"{self} is UTF-16 or not text; save it as UTF-8")
            rest = (rest + file.read(skip))[skip:]
            while data := file.read(size or BLOCK_BYTES):
                # A carriage return at the very end may be half of a line end.
                end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
                if end:
                    yield b"".join([rest, memoryview(data)[:end]])
                    rest = b""
                rest += data[end:]
                if len(rest) > MAX_LINE_BYTES:
                    raise FraudscoreError(f"{self} has a line of over {MAX_LINE_BYTES >> 20} MiB")
            if rest:
                yield rest + b"\n"

    def text(self, block: bytes, first_line: int) -> str:
        try:
            return block.decode()
        except UnicodeDecodeError as error:
            line = first_line + len(block[: error.start + 1].splitlines()) - 1
            raise FraudscoreError(
                f"{self}, line {line}: not UTF-8; save the file as UTF-8"
            ) from None


@contextmanager
def unpacking(source: Source | Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise FraudscoreError(f"cannot read {source}: {cause}") from None
