"""What a release stored must open in every later one. Never write the files in formats/ again."""

import json
import shutil

import pytest

import fraudscore
from fraudscore import artifact
from fraudscore.errors import RefusedError
from tests.support import FORMATS, FRAUD, ROOT, LocalStore, made_up, same, trained

ENSEMBLE, GAUSSIAN = "ensemble-857906c3c56a", "gaussian-de0808c8ae2a"


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_store_of_format_1_opens_whole_and_unchanged():
    store = LocalStore(FORMATS / "store-1")
    before = contents(store.directory)
    ensemble, gaussian = map(store.as_of, store.pointer().trail())
    assert fraudscore.load(store.directory).version == ensemble.version == ENSEMBLE
    assert same(gaussian.log2_ratio([1, float("nan")]), [-2.3785942934317856])
    assert same(ensemble.log2_ratio([1, 2]), [0.543877244142572])
    assert [entry.version for entry in store.overview().versions] == [ENSEMBLE, GAUSSIAN]
    assert contents(store.directory) == before


def test_a_checkouts_pointer_still_finds_the_pretrained_models_of_release_0_1_0(tmp_path):
    store = LocalStore(shutil.copytree(ROOT / "models", tmp_path / "models"))
    versions = ["gaussian-b3645912a0ff", "ensemble-1da7714773b0"]
    history = [{"version": version, "action": "promote", "time": None} for version in versions]
    store.pointer_path.write_text(
        json.dumps({"format": 1, "live": versions[1], "history": history})
    )
    assert store.overview().entry(None).version == versions[1]
    store.rollback()
    model = fraudscore.load(store.directory)
    assert same(model.log2_ratio([FRAUD[name] for name in model.features]), [2240.235341483169])


def test_a_store_of_format_1_keeps_its_history_and_its_rules_when_it_changes(tmp_path):
    store = LocalStore(shutil.copytree(FORMATS / "store-1", tmp_path / "models"))
    history = store.pointer().history
    derived = store.load(store.set_thresholds(1.0, 0.0).version)
    assert same(derived.log2_ratio([1, 2]), [0.543877244142572])
    assert [store.rollback().version for _ in range(2)] == [ENSEMBLE, GAUSSIAN]
    assert store.pointer().history[:2] == history
    with pytest.raises(RefusedError, match="blanks"):
        store.promote(store.add(artifact.encode(trained(made_up(d=2)))).version)
