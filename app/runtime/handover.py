"""The file in which the workers of one service say what they serve, for a worker that starts later.

It holds whole models, because by then the files that they came from may be damaged or out of reach,
or may name a model that the others have refused.
"""

from dataclasses import replace
from pathlib import Path

import msgspec

from fraudscore import artifact
from fraudscore.files import replacing
from fraudscore.model import Model


class Packed(msgspec.Struct):
    """A model as bytes."""

    version: str  # Encoding an artifact of an older format again would change it.
    order: tuple[str, ...]
    artifact: bytes

    @classmethod
    def of(cls, model: Model) -> Packed:
        return cls(model.version, model.order, artifact.encode(model))

    def model(self) -> Model:
        return replace(artifact.decode(self.artifact), version=self.version, order=self.order)


class Handover(msgspec.Struct):
    """The state that a new worker takes from the running ones."""

    source: str  # The store or the artifact file that is followed.
    is_store: bool
    had_pointer: bool
    served: set[str]
    live: Packed
    trial: tuple[Packed, float] | None  # The model on trial, and its share.

    @classmethod
    def read(cls, path: Path | None) -> Handover | None:
        if path is None or not path.exists():
            return None
        return msgspec.msgpack.decode(path.read_bytes(), type=cls)

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(msgspec.msgpack.encode(self))
