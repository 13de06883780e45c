"""Replacing a file so that readers, and a crash, find the old one or the new one whole."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from fraudscore.errors import FraudscoreError

DRAFT_SUFFIX = ".fraudscore-draft"


def check_target(path: Path) -> None:
    """Refuse a path that `replacing` cannot write, before any long work is spent."""
    if path.exists() and not path.is_file():
        raise FraudscoreError(f"cannot write {path}: it is not a regular file")
    if not path.resolve().parent.is_dir():
        raise FraudscoreError(f"cannot write {path}: its directory does not exist")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path]) -> None:
    """Before the work starts, refuse an output that cannot be written or would destroy an input."""
    taken = [path.resolve() for path in inputs]
    for output in filter(None, outputs):
        check_target(output)
        if output.resolve() in taken:
            raise FraudscoreError(
                f"{output} is named twice; writing it would destroy what it holds"
            )
        taken.append(output.resolve())


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """Yield a draft that takes the place of `path` only if the block ends without an error."""
    check_target(path)
    path = path.resolve()
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(8).hex()}{DRAFT_SUFFIX}")
    if mode is None and path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
    # Created with its mode, since whoever opened it before a chmod could go on reading it.
    opener = partial(os.open, mode=0o666 if mode is None else mode)
    try:
        with open(draft, "xb", opener=opener) as file:
            if mode is not None:
                draft.chmod(mode)  # The umask may have taken some of it away.
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)  # The rename is durable only once the directory is.
    finally:
        os.close(directory)
