"""Finding the tables that a list of paths names, and opening their bytes."""

import os
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any

from isal import igzip_threaded, isal_zlib

from fraudscore.errors import FraudscoreError

FORMATS = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".parquet": "parquet",
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
}
BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 16 * 2**20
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

    def __str__(self) -> str:
        return f"{self.path}:{self.member}" if self.member else str(self.path)

    @property
    def format(self) -> str:
        suffix = PurePath(str(self).lower().removesuffix(".gz")).suffix
        if suffix not in FORMATS:
            raise FraudscoreError(
                f"{self}: the extension does not name a table format; "
                f"expected {', '.join(FORMATS)}, one of these with .gz, or .zip"
            )
        return FORMATS[suffix]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _unpacking(self), ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(self.member))
            if str(self).lower().endswith(".gz"):
                file = stack.enter_context(igzip_threaded.open(file, "rb"))
            yield file

    def blocks(self, *, size: int | None = None, skip: int = 0) -> Generator[bytes, None, None]:
        """The text as blocks of whole lines, less any byte-order mark and `skip` more bytes."""
        with self.open() as file:
            rest = file.read(3).removeprefix(b"\xef\xbb\xbf")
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


def find(paths: Sequence[Path], *, nested: bool = False) -> list[Source]:
    """The files named, with each directory and zip file replaced by the parts in it."""
    sources: list[Source] = []
    for path in paths:
        if path.is_dir():
            found = find([path / name for name in _parts(os.listdir(path))], nested=True)
        elif path.suffix.lower() == ".zip":
            with _unpacking(Source(path)), zipfile.ZipFile(path) as archive:
                names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
            found = [Source(path, name) for name in _parts(names)]
        else:
            found = [Source(path)]
        if not (found or nested):
            raise FraudscoreError(f"{path} holds no tables")
        sources += found
    return sources


def _parts(names: list[str]) -> list[str]:
    """In natural order, less markers such as _SUCCESS. Any other file must be a table: to skip
    one could be to drop its rows."""
    aside = re.compile(r"(^|/)([._]|(readme|licen[cs]e)(\.\w+)?$)", re.IGNORECASE)
    return sorted(
        (name for name in names if not aside.search(name)),
        key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name),
    )


@contextmanager
def _unpacking(source: Source) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise FraudscoreError(f"cannot read {source}: {cause}") from None
