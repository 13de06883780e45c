import pickle
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fraudscore
from fraudscore import FraudscoreError, artifact
from fraudscore.errors import ArtifactError
from tests.support import ENSEMBLE, GAUSSIAN, SAMPLE, same, sample

WHOLE = GAUSSIAN.read_bytes()
HEADER = 8 + int.from_bytes(WHOLE[:8], "little")


@given(st.integers(0, HEADER) | st.integers(0, len(WHOLE) - 1), st.integers(0, 7))
def test_any_flipped_bit_is_refused(at, bit):
    damaged = bytearray(WHOLE)
    damaged[at] ^= 1 << bit
    with pytest.raises(ArtifactError):
        artifact.decode(bytes(damaged))


@given(st.integers(0, len(WHOLE) - 1))
def test_a_truncated_file_is_refused(length):
    with pytest.raises(ArtifactError):
        artifact.decode(WHOLE[:length])


def test_a_pickle_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with pytest.raises(ArtifactError, match="pickle"):
        artifact.decode(pickle.dumps(Touch()))
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(ArtifactError, match=r"format 3.*upgrade"):
        artifact.decode(WHOLE.replace(b'format\\":2', b'format\\":3'))


def test_a_model_that_fails_its_probe_rows_is_refused(monkeypatch):
    model, probe = fraudscore.load(GAUSSIAN), artifact._probe
    with monkeypatch.context() as patch:
        patch.setattr(artifact, "_probe", lambda *arguments: probe(*arguments) + 1e-3)
        data = artifact.encode(model)
    with pytest.raises(ArtifactError, match="probe rows"):
        artifact.decode(data)


@pytest.mark.parametrize(
    ("name", "value"),
    [("left", 0), ("right", 10**6), ("left", -3), ("feature", 28), ("roots", 1), ("value", np.inf)],
)
def test_bad_trees_are_refused_even_with_a_correct_hash(monkeypatch, name, value):
    model = fraudscore.load(ENSEMBLE)
    array = getattr(model.trees, name).copy()
    array[0] = value
    monkeypatch.setattr(artifact, "_probe", lambda _, rows: np.zeros((3, len(rows))))
    data = artifact.encode(replace(model, trees=replace(model.trees, **{name: array})))
    with pytest.raises(ArtifactError, match="do not make a model"):
        artifact.decode(data)


@pytest.mark.parametrize("path", [GAUSSIAN, ENSEMBLE])
def test_the_library_takes_arrays_rows_and_frames_alike(path):
    model, x = fraudscore.load(path), sample().values
    expected = model.log2_ratio(x)
    frame = pd.read_csv(SAMPLE, engine="pyarrow").iloc[:, ::-1].rename(columns=str.lower)
    assert same(model.log2_ratio(frame), expected)
    assert same(model.log2_ratio(frame.iloc[7]), expected[7:8])
    assert same(model.log2_ratio(pl.read_csv(SAMPLE)), expected)
    assert same(model.log2_ratio(np.asfortranarray(x)), expected)
    assert same(model.log2_ratio(x[7].tolist()), expected[7:8])
    assert same(pickle.loads(pickle.dumps(model)).log2_ratio(x), expected)
    assert model.log2_ratio(x[:0]).shape == (0,)


def test_the_library_names_what_it_cannot_score():
    model, x = fraudscore.load(GAUSSIAN), sample().values
    x[4500, 2] = np.nan
    for rows, cause in (
        (x, "row 4500: V3 must be a finite number"),
        (x[:, :5], "28 features"),
        (pl.read_csv(SAMPLE).drop("V9"), "missing column 'V9'"),
        ([["a"] * 28], "must hold numbers"),
    ):
        with pytest.raises(FraudscoreError, match=cause):
            model.log2_ratio(rows)


@pytest.mark.parametrize("part", ["validation", "method", "calibration", "inputs"])
def test_a_record_that_lacks_its_fields_is_refused_even_with_a_correct_hash(monkeypatch, part):
    model = fraudscore.load(GAUSSIAN)
    monkeypatch.setattr(artifact, "_probe", lambda _, rows: np.zeros((2, len(rows))))
    hollow = replace(model, metadata=msgspec.structs.replace(model.metadata, **{part: {}}))
    with pytest.raises(ArtifactError, match=f"missing required field.*{part}"):
        artifact.decode(artifact.encode(hollow))
