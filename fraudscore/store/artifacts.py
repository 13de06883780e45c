"""A store's artifacts: the file of each version, and loading it."""

import re

from fraudscore import artifact
from fraudscore.errors import ArtifactError, UnknownVersionError
from fraudscore.inputs.names import listing
from fraudscore.model import Model
from fraudscore.store.files import Files
from fraudscore.store.listing import DamagedEntry, Entry
from fraudscore.store.pointer import VERSION_PATTERN

SUFFIX = ".safetensors"
SHIPPED_SUFFIX = f".pretrained{SUFFIX}"  # Git, the wheel and the image take these files alone.
ARTIFACT_NAME = re.compile(rf"({VERSION_PATTERN})(?:\.pretrained)?\{SUFFIX}")
UNUSABLE = ArtifactError, UnknownVersionError  # What a damaged or missing artifact raises.


class Artifacts:
    """Finds, loads and keeps the versions among some `Files`. It knows no rule of promotion."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._described: dict[str, tuple[object, Entry]] = {}

    def versions(self) -> dict[str, object]:
        """Each version, in order, with the signature of its file."""
        files = sorted(self._files.signatures(SUFFIX).items(), key=lambda file: file[0])
        return {
            m[1]: signature for name, signature in files if (m := ARTIFACT_NAME.fullmatch(name))
        }

    def name(self, version: str) -> str:
        """The file of a version, present or not. No other text ever becomes part of a name."""
        if not re.fullmatch(VERSION_PATTERN, version):
            raise UnknownVersionError(
                f"{listing([version])} is not a version; one looks like gaussian-3fa94c1b07de"
            )
        # A pretrained model of an earlier release is kept in retired/, for pointers that name it.
        names = version + SUFFIX, version + SHIPPED_SUFFIX, f"retired/{version}{SHIPPED_SUFFIX}"
        return next(filter(self._files.signature, names), names[0])

    def is_shipped(self, version: str) -> bool:
        return self.name(version).endswith(SHIPPED_SUFFIX)

    def load(self, version: str, *, probe: bool = True) -> Model:
        name = self.name(version)
        path = f"{self._files.location}/{name}"
        try:
            stored = self._files.read(name, artifact.MAX_BYTES + 1)
            model = stored and artifact.decode(stored.data, probe=probe)
        except (OSError, ArtifactError) as error:
            raise ArtifactError(f"{path}: {getattr(error, 'strerror', error)}") from None
        if not model:
            raise UnknownVersionError(f"{path} is missing: the store has no version {version}")
        if model.version != version:
            raise ArtifactError(f"{path} holds another version, {model.version}")
        return model

    def entry(self, version: str, signature: object) -> Entry | DamagedEntry:
        """Describe a version as one that is not live. A file is read again only if it changed."""
        known = self._described.get(version)
        if not (known and signature and known[0] == signature):
            try:
                known = signature, Entry.of(self.load(version, probe=False))
            except UNUSABLE as damage:
                return DamagedEntry(version, str(damage), live=False)
            self._described[version] = known
        return known[1]

    def keep(self, version: str, data: bytes) -> None:
        """Write an artifact, unless the store already has it whole."""
        try:
            self.load(version, probe=False)
        except UNUSABLE:
            self._files.write(self.name(version), data)
