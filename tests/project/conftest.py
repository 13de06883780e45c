import shutil

import pytest

from fraudscore import artifact
from fraudscore.store.promotion import Store
from tests.support import ROOT, made_up, trained


@pytest.fixture
def checkout(tmp_path):
    """A copy of the project, with nothing in models/ but what ships."""
    copy = tmp_path / "checkout"
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "models", "*.db")
    )
    (copy / "models").mkdir()
    for path in [
        *ROOT.glob("models/*.pretrained.safetensors"),
        ROOT / ".gitignore",
        ROOT / ".dockerignore",
    ]:
        shutil.copy(path, copy / path.relative_to(ROOT))
    return copy


@pytest.fixture
def used_checkout(checkout):
    """One in which a user has trained and promoted a model."""
    store = Store(checkout / "models")
    store.promote(store.add(artifact.encode(trained(made_up()))).version, force=True)
    return checkout
