"""A store's files in a directory.

Readers take no lock, because every file is replaced atomically and an artifact is on disk before
the pointer names it. Writers take turns through a lock that dies with its process.
"""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fraudscore import artifact
from fraudscore.errors import ArtifactError, UnknownVersionError
from fraudscore.files import DRAFT_SUFFIX, replacing
from fraudscore.inputs.names import listing
from fraudscore.model import Model
from fraudscore.store.pointer import VERSION_PATTERN

SUFFIX = ".safetensors"
SHIPPED_SUFFIX = f".pretrained{SUFFIX}"  # Git, the wheel and the image take these files alone.
_ARTIFACT_NAME = re.compile(rf"({VERSION_PATTERN})(\.pretrained)?\{SUFFIX}")


@dataclass(frozen=True)
class Directory:
    """Finds, reads and writes the files of a store. It knows no rule of promotion."""

    directory: Path

    @property
    def pointer_path(self) -> Path:
        return self.directory / "live.json"

    def exists(self) -> bool:
        return self.directory.is_dir() and (self.pointer_path.exists() or bool(self.versions()))

    def versions(self) -> list[str]:
        matches = map(_ARTIFACT_NAME.fullmatch, os.listdir(self.directory))
        return sorted({match[1] for match in matches if match})

    def path(self, version: str) -> Path:
        """The file of a version, present or not. No other text ever becomes part of a path."""
        if not re.fullmatch(VERSION_PATTERN, version):
            raise UnknownVersionError(
                f"{listing([version])} is not a version; one looks like gaussian-3fa94c1b07de"
            )
        # A pretrained model of an earlier release is kept in retired/, for pointers that name it.
        names = version + SUFFIX, version + SHIPPED_SUFFIX, f"retired/{version}{SHIPPED_SUFFIX}"
        paths = [self.directory / name for name in names]
        return next(filter(Path.exists, paths), paths[0])

    def is_shipped(self, version: str) -> bool:
        return self.path(version).name.endswith(SHIPPED_SUFFIX)

    def load(self, version: str, *, probe: bool = True) -> Model:
        path = self.path(version)
        if not path.exists():
            raise UnknownVersionError(f"{path} is missing: the store has no version {version}")
        model = artifact.read(path, probe=probe)
        if model.version != version:
            raise ArtifactError(f"{path} holds another version, {model.version}")
        return model

    def _write(self, path: Path, data: bytes) -> None:
        # A container's user and the host's read each other's files; the directory guards them.
        with replacing(path, mode=0o644) as file:
            file.write(data)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        with open(os.open(self.directory / ".lock", flags, 0o666)) as lock:
            with suppress(PermissionError):  # Its maker has already opened it to the other users.
                os.fchmod(lock.fileno(), 0o666)
            fcntl.flock(lock, fcntl.LOCK_EX)
            for draft in self.directory.glob(f".*{DRAFT_SUFFIX}"):  # Left by a killed writer.
                if draft.name.startswith(".live.json") or _ARTIFACT_NAME.match(draft.name, 1):
                    draft.unlink()
            yield
