"""The store: a directory of immutable artifacts, and one pointer that names the live one.

Readers take no lock, because every file is replaced atomically and an artifact is on disk before
the pointer names it. Writers take turns through a lock that dies with its process.
"""

import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from fraudscore import artifact
from fraudscore.errors import ArtifactError, FraudscoreError, RefusedError, UnknownVersionError
from fraudscore.files import DRAFT_SUFFIX, replacing
from fraudscore.inputs.names import fold, listing
from fraudscore.model import Model
from fraudscore.store.pointer import VERSION_PATTERN, Action, Pointer

SUFFIX = ".safetensors"
SHIPPED_SUFFIX = f".pretrained{SUFFIX}"  # Git, the wheel and the image take these files alone.
_ARTIFACT_NAME = re.compile(rf"({VERSION_PATTERN})(\.pretrained)?\{SUFFIX}")


@dataclass(frozen=True)
class Store:
    directory: Path

    @property
    def pointer_path(self) -> Path:
        return self.directory / "live.json"

    def exists(self) -> bool:
        return self.directory.is_dir() and (self.pointer_path.exists() or bool(self._files()))

    def path(self, version: str) -> Path:
        """The file of a version, present or not. No other text ever becomes part of a path."""
        if not re.fullmatch(VERSION_PATTERN, version):
            raise UnknownVersionError(
                f"{listing([version])} is not a version; one looks like gaussian-3fa94c1b07de"
            )
        own, shipped = (self.directory / (version + end) for end in (SUFFIX, SHIPPED_SUFFIX))
        return shipped if shipped.exists() and not own.exists() else own

    def pointer(self) -> Pointer:
        try:
            return Pointer.decode(self.pointer_path.read_bytes())
        except FileNotFoundError:
            # A checkout starts with no pointer. Beside a user's own artifacts, one has been lost.
            names = self._files()
            if all(name.endswith(SHIPPED_SUFFIX) for name in names):
                gaussians = (v for v in names.values() if v.startswith("gaussian"))
                return Pointer.starting_with(next(gaussians, None))
            problem = "is missing"
        except FraudscoreError as error:
            problem = str(error)
        raise RefusedError(
            f"the pointer {self.pointer_path} {problem}; restore it, or start a new one with "
            "`fraudscore models promote VERSION --force`"
        )

    def live_version(self) -> str:
        if (version := self.pointer().live) is None:
            raise RefusedError(
                f"the store {self.directory} has no live model; give it one with "
                "`fraudscore train` or `fraudscore models add`"
            )
        return version

    def load(self, version: str, *, probe: bool = True) -> Model:
        path = self.path(version)
        if not path.exists():
            raise UnknownVersionError(f"{path} is missing: the store has no version {version}")
        model = artifact.read(path, probe=probe)
        if model.version != version:
            raise ArtifactError(f"{path} holds another version, {model.version}")
        return model

    def last_good(self, *, probe: bool = True) -> Model | None:
        """The live model or, if it is damaged, the nearest whole one that rollbacks would reach.

        A pretrained model never stands in for one that may be the user's own: it would answer
        with scores that mean nothing for their data.
        """
        passed_own = False
        for version in self.pointer().trail():
            with suppress(ArtifactError, UnknownVersionError):
                model = self.load(version, probe=probe)
                if not (passed_own and model.metadata.credit):
                    return model
            passed_own |= not self.path(version).name.endswith(SHIPPED_SUFFIX)
        return None

    def overview(self) -> dict[str, Any]:
        """Every version and the history. It works on a damaged store, to help mend it."""
        try:
            pointer, error = self.pointer(), None
        except RefusedError as damage:
            pointer, error = Pointer.starting_with(None), str(damage)
        versions = []
        for version in sorted(set(self._files().values())):
            try:
                entry = self.load(version, probe=False).describe()
            except FraudscoreError as damage:
                entry = {"version": version, "error": str(damage)}
            versions.append(entry | {"live": version == pointer.live})
        history = msgspec.to_builtins(pointer.history)
        return {"live": pointer.live, "versions": versions, "history": history, "error": error}

    def receipt(self, model: Model) -> dict[str, Any]:
        """What to tell whoever has just added or promoted a model."""
        live = None
        with suppress(RefusedError):
            live = self.pointer().live
        return model.describe() | {"live": model.version == live}

    def add(self, data: bytes) -> Model:
        """Keep an artifact. It becomes live only if nothing is."""
        model = artifact.decode(data)
        self.directory.mkdir(parents=True, exist_ok=True)
        with self._writing():
            self._keep(model.version, data)
            with suppress(RefusedError):  # Adding is allowed while the pointer awaits mending.
                if (pointer := self.pointer()).live is None:
                    self._move(pointer, "promote", model)
        return model

    def promote(self, version: str, *, force: bool = False) -> Model:
        model = self.load(version)
        with self._writing():
            try:
                pointer = self.pointer()
            except RefusedError:
                if not force:
                    raise
                if self.pointer_path.exists():
                    self._write(
                        self.directory / "live.json.damaged", self.pointer_path.read_bytes()
                    )
                pointer = Pointer.starting_with(None)
            if not force and pointer.live:
                sent = pointer.features or self.load(pointer.live, probe=False).features
                remedy = f"run `fraudscore models promote {version} --force` (HTTP: ?force=true)"
                check_features(model, sent, remedy)
            if pointer.live != version:
                self._move(pointer, "promote", model)
        return model

    def rollback(self) -> Model:
        with self._writing():
            pointer = self.pointer()
            if len(trail := pointer.trail()) < 2:
                raise RefusedError("there is no earlier version to roll back to")
            try:
                model = self.load(trail[1])
            except FraudscoreError as error:
                raise RefusedError(f"{error}; add it again, or promote another version") from None
            self._move(pointer, "rollback", model)
        return model

    def set_thresholds(self, block: float | None, review: float | None) -> Model:
        """Derive a version from the live one and promote it."""
        with self._writing():
            live = self.load(self.live_version())
            data = artifact.encode(live.with_thresholds(block, review))
            model = artifact.decode(data)
            if (model.threshold, model.review_threshold) == (live.threshold, live.review_threshold):
                return live
            self._keep(model.version, data)
            self._move(self.pointer(), "promote", model)
        return model

    def _files(self) -> dict[str, str]:
        """The version of each artifact, by file name."""
        matches = map(_ARTIFACT_NAME.fullmatch, sorted(os.listdir(self.directory)))
        return {match[0]: match[1] for match in matches if match}

    def _keep(self, version: str, data: bytes) -> None:
        # The pointer comes first, so that artifacts without one always mean that it was lost.
        if not self.pointer_path.exists():
            with suppress(RefusedError):
                self._point(self.pointer())
        try:
            self.load(version, probe=False)
        except FraudscoreError:
            self._write(self.path(version), data)

    def _move(self, pointer: Pointer, action: Action, model: Model) -> None:
        self._point(pointer.after(action, model.version, model.metadata.features))

    def _point(self, pointer: Pointer) -> None:
        self._write(self.pointer_path, pointer.encode())

    def _write(self, path: Path, data: bytes) -> None:
        # A container's user and the host's read each other's files; the directory guards them.
        with replacing(path, mode=0o644) as file:
            file.write(data)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with open(
            os.open(self.directory / ".lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        ) as lock:
            with suppress(PermissionError):  # Its maker has already opened it to the other users.
                os.fchmod(lock.fileno(), 0o666)
            fcntl.flock(lock, fcntl.LOCK_EX)
            for draft in self.directory.glob(f".*{DRAFT_SUFFIX}"):  # Left by a killed writer.
                if draft.name.startswith(".live.json") or _ARTIFACT_NAME.match(draft.name, 1):
                    draft.unlink()
            yield


def check_features(model: Model, live: Sequence[str], remedy: str) -> None:
    """Refuse a model for which today's requests would all lack a feature."""
    sent = {fold(name) for name in live}
    if extra := [name for name in model.features if fold(name) not in sent]:
        raise RefusedError(
            f"{model.version} needs features that the live model does not ({listing(extra)}), so "
            f"every request without them would get a 422; once clients send them, {remedy}"
        )
