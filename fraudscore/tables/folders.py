"""Finding the files that a list of paths names, in folders and zip files."""

import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from fraudscore.errors import FraudscoreError
from fraudscore.tables.sources import Source, unpacking

# Markers such as _SUCCESS, and hidden files. A folder `_day=1` is a partition.
_ASIDE = re.compile(
    r"(^|/)(\.|~\$|_[^=/]*(/|$)|(readme|licen[cs]e)(\.\w+)?$)|_\$folder\$$", re.IGNORECASE
)
# Their folders keep deleted and replaced rows, which only their own logs tell from the rest.
_VERSIONED = {
    "_delta_log": "a Delta",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json*": "an Iceberg",
}


def find(paths: Sequence[Path]) -> list[Source]:
    """The files named, with each folder and zip file replaced by the parts in it."""
    sources: list[Source] = []
    for path in paths:
        if not (found := _sources(path)):
            raise FraudscoreError(f"{path} holds no tables")
        sources += found
    data = [s.path for s in sources if s.path.suffix in (".parquet", ".orc", ".avro")]
    for folder in {parent for own in {p.parent for p in data} for parent in _lineage(own)}:
        for marker, name in _VERSIONED.items():
            if any(folder.glob(marker)):
                raise _versioned(folder, name)
    return sources


def _sources(path: Path, *, is_part: bool = False) -> list[Source]:
    if path.is_dir():
        names = _parts(os.listdir(path))
        return [source for name in names for source in _sources(path / name, is_part=True)]
    if path.suffix.lower() != ".zip":
        return [Source.at(path, is_part=is_part)]
    with unpacking(path), zipfile.ZipFile(path) as archive:
        names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    for marker, name in _VERSIONED.items():
        if any(part.match(marker) for n in names for part in (Path(n), Path(n).parent)):
            raise _versioned(path, name)
    return [Source.at(path, name, is_part=True) for name in _parts(names)]


def _parts(names: list[str]) -> list[str]:
    """In natural order. Any file that is kept must be a table: to skip one could drop its rows."""
    return sorted(
        (name for name in names if not _ASIDE.search(name)),
        key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name),
    )


def _lineage(folder: Path) -> list[Path]:
    """A table's root may be above the path given, as it is for `table/day=1/*.parquet`."""
    return [folder.resolve(), *folder.resolve().parents]


def _versioned(path: Path, name: str) -> FraudscoreError:
    return FraudscoreError(
        f"{path} is {name} table, whose files also hold rows that were deleted or replaced; "
        "export its current rows to Parquet in another folder, and read that"
    )
