"""A store's files in a directory.

Readers take no lock, because every file is replaced atomically. Writers take turns through a lock
that dies with its process.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fraudscore.errors import FraudscoreError
from fraudscore.files import DRAFT_SUFFIX, replacing
from fraudscore.store.files import Stored

_OWN_DRAFTS = ".live.json", ".gaussian-", ".ensemble-"


class Directory:
    """The `Files` of a local or mounted directory. The first writer makes it."""

    is_remote = False

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise FraudscoreError(f"{path} is a file; a store is a directory or a bucket")
        self._path, self.location = path, str(path)

    def signatures(self, suffix: str) -> dict[str, object]:
        names = os.listdir(self._path) if self._path.is_dir() else []
        return {name: self.signature(name) for name in names if name.endswith(suffix)}

    def signature(self, name: str) -> object:
        return file_signature(self._path / name)

    def read(self, name: str, limit: int | None = None) -> Stored | None:
        with suppress(FileNotFoundError), (self._path / name).open("rb") as file:
            return Stored(file.read(limit))
        return None

    def write(self, name: str, data: bytes) -> None:
        # A container's user and the host's read each other's files; the directory guards them.
        with replacing(self._path / name, mode=0o644) as file:
            file.write(data)

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._path.mkdir(parents=True, exist_ok=True)
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        with open(os.open(self._path / ".lock", flags, 0o666)) as lock:
            with suppress(PermissionError):  # Its maker has already opened it to the other users.
                os.fchmod(lock.fileno(), 0o666)
            fcntl.flock(lock, fcntl.LOCK_EX)
            for draft in self._path.glob(f".*{DRAFT_SUFFIX}"):  # Left by a killed writer.
                if draft.name.startswith(_OWN_DRAFTS):
                    draft.unlink()
            yield

    def replace(self, name: str, old: Stored | None, data: bytes) -> bool:
        self.write(name, data)  # The lock has kept it as it was.
        return True


def file_signature(path: Path) -> object:
    """Differs whenever the file does, or None if it is not there.

    Opening it follows links afresh and makes a network mount drop its cached times. The first
    bytes hold the version, for a change that leaves the size and times as they were.
    """
    try:
        with path.open("rb", buffering=0) as file:
            stat = os.fstat(file.fileno())
            return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, file.read(256)
    except FileNotFoundError:
        return None
    except OSError as error:
        return error.errno
