"""Finding the store or the model that a user means by a name, or by giving none."""

import os
import re
from pathlib import Path

from fraudscore import artifact
from fraudscore.errors import FraudscoreError
from fraudscore.model import Model
from fraudscore.store.artifacts import ARTIFACT_NAME, SHIPPED_SUFFIX
from fraudscore.store.files import is_bucket
from fraudscore.store.pointer import VERSION_PATTERN
from fraudscore.store.promotion import Store

_STORE = Path("models")


def open_store(given: str | None) -> Store:
    """The store that a command means."""
    return Store(given or os.environ.get("FRAUDSCORE_MODELS") or _STORE)


def open_model(
    name: str | os.PathLike[str], models: str | None = None, *, probe: bool = True
) -> Model:
    """Load an artifact file, the live model of a store, STORE/VERSION, or a version in `models`."""
    name = os.fspath(name)
    folder, last = os.path.split(name)
    in_bucket, path = is_bucket(name), Path(name)
    if in_bucket and (file := ARTIFACT_NAME.fullmatch(last)):
        last = file[1]
    if re.fullmatch(VERSION_PATTERN, last) and (in_bucket or not path.exists()):
        return open_store(folder or models).load(last, probe=probe)
    if in_bucket or path.is_dir():
        store = Store(name)
        return store.as_of(store.live_event(), probe=probe)
    return artifact.read(path, probe=probe)


def default() -> Path:
    """./models if that is a store, else the pretrained Gaussian, in the package or beside it."""
    if _STORE.is_dir() and Store(_STORE).exists():
        return _STORE
    package = Path(__file__).parents[1]
    for folder in (package / "pretrained", package.parent / "models"):
        for path in folder.glob(f"gaussian-*{SHIPPED_SUFFIX}"):
            return path
    raise FraudscoreError("this installation has no pretrained model; give --models")
