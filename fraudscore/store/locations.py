"""Finding the store or the model that a user means by a name, or by giving none."""

import os
import re
from pathlib import Path

from fraudscore import artifact
from fraudscore.errors import FraudscoreError
from fraudscore.model import Model
from fraudscore.store.directory import SHIPPED_SUFFIX
from fraudscore.store.pointer import VERSION_PATTERN
from fraudscore.store.promotion import Store

_STORE = Path("models")


def directory(given: Path | None) -> Path:
    """The store that a command means."""
    path = given or Path(os.environ.get("FRAUDSCORE_MODELS") or _STORE)
    if path.exists() and not path.is_dir():
        raise FraudscoreError(f"{path} is a file; a store is a directory")
    return path


def open_model(
    name: str | os.PathLike[str], models: Path | None = None, *, probe: bool = True
) -> Model:
    """Load an artifact file, the live model of a store, or a version in the store `models`."""
    path = Path(name)
    if path.is_dir():
        store = Store(path)
        return store.as_of(store.live_event(), probe=probe)
    if not path.exists() and re.fullmatch(VERSION_PATTERN, path.name):
        return Store(path.parent if len(path.parts) > 1 else directory(models)).load(
            path.name, probe=probe
        )
    return artifact.read(path, probe=probe)


def default() -> Path:
    """./models if that is a store, else the pretrained Gaussian, in the package or beside it."""
    if Store(_STORE).exists():
        return _STORE
    package = Path(__file__).parents[1]
    for folder in (package / "pretrained", package.parent / "models"):
        for path in folder.glob(f"gaussian-*{SHIPPED_SUFFIX}"):
            return path
    raise FraudscoreError("this installation has no pretrained model; give --models")
