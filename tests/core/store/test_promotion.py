import multiprocessing
import os
import resource
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import fraudscore
from fraudscore import FraudscoreError, artifact
from fraudscore.errors import ArtifactError, RefusedError, UnknownVersionError
from tests.support import ENSEMBLE, GAUSSIAN, LocalStore, made_up, trained
from tests.versions import ARTIFACTS, VERSIONS

A, B, C = VERSIONS


def test_the_first_artifact_is_live_and_later_ones_wait(store):
    assert fraudscore.load(store.directory).version == A
    assert fraudscore.load(store.directory / C).version == C


def test_repeated_rollbacks_walk_back_through_the_history(store):
    for version in (B, C, C, B):
        store.promote(version)
    assert [store.rollback().version for _ in range(3)] == [C, B, A]
    with pytest.raises(RefusedError, match="no earlier version"):
        store.rollback()
    assert [event.action for event in store.pointer().history] == ["promote"] * 4 + ["rollback"] * 3
    assert all(event.time for event in store.pointer().history)


def test_new_thresholds_are_a_version_that_rollback_undoes(store):
    model, x = store.load(store.set_thresholds(7.5, -1.0).version), made_up().values
    assert (store.live_event().version, model.threshold, model.review_threshold) == (
        model.version,
        7.5,
        -1,
    )
    assert (model.log2_ratio(x) == store.load(A).log2_ratio(x)).all()
    assert model.metadata.validation.out_of_fold.thresholds is None
    assert store.set_thresholds(-9.0, None).review_threshold == -9
    with pytest.raises(FraudscoreError, match="above the block threshold"):
        store.set_thresholds(None, 0.0)
    assert [store.rollback().version for _ in range(2)] == [model.version, A]


def test_a_model_that_needs_more_features_is_refused_unless_forced_or_rolled_back_to(store):
    wide = store.add(artifact.encode(trained(made_up(d=5)))).version
    with pytest.raises(RefusedError, match="'e'"):
        store.promote(wide)
    store.path(A).unlink()
    with pytest.raises(RefusedError, match="'e'"):
        store.promote(wide)
    store.promote(wide, force=True)
    store.promote(B)
    assert store.rollback().version == wide


def test_a_damaged_artifact_is_never_promoted_and_adding_it_again_mends_it(store):
    store.path(B).write_bytes(ARTIFACTS[1][:-1])
    for force in (False, True, False):
        with pytest.raises(ArtifactError):
            store.promote(B, force=force)
    assert store.live_event().version == A
    store.add(ARTIFACTS[1])
    assert store.promote(B).version == B


@pytest.mark.parametrize(
    "name", ["../outside", f"../{B}", f"{B}\n", "/etc/hostname", "", "live.json"]
)
def test_a_version_name_never_leaves_the_store(store, name):
    (store.directory.parent / f"{B}.safetensors").write_bytes(ARTIFACTS[1])
    with pytest.raises(UnknownVersionError, match="not a version"):
        store.promote(name)


@pytest.mark.parametrize(
    "damage", [b"", b"{", b'{"format": 3}', b'{"format":1,"live":"../x","history":[]}', None]
)
def test_a_damaged_pointer_is_replaced_only_by_force(store, damage):
    store.pointer_path.unlink() if damage is None else store.pointer_path.write_bytes(damage)
    store.add(ARTIFACTS[2])
    with pytest.raises(RefusedError, match="--force"):
        store.promote(B)
    assert len(store.overview().versions) == 3
    store.promote(B, force=True)
    assert store.live_event().version == B


def test_a_pretrained_model_never_stands_in_for_the_users_own(tmp_path):
    store = LocalStore(tmp_path)
    shutil.copy(GAUSSIAN, tmp_path)
    ensemble = fraudscore.load(shutil.copy(ENSEMBLE, tmp_path)).version
    gaussian = store.live_event().version
    store.promote(ensemble)
    store.path(ensemble).write_bytes(b"")
    assert store.last_good().version == gaussian
    store.add(ARTIFACTS[0])
    store.promote(A, force=True)
    store.path(A).unlink()
    with pytest.raises(UnknownVersionError):
        store.last_good()


def test_promotions_at_once_all_enter_the_history(store):
    def promote(block):
        return LocalStore(store.directory).set_thresholds(float(block), 0.0).version

    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(promote, range(24)))
    assert sorted(event.version for event in store.pointer().trail()) == sorted([A, *versions])


def add_and_promote(directory, dying_at):
    """Dies by SIGKILL before the given line of the code that writes."""
    lines = count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == dying_at:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if frame.f_code.co_name == "replacing" else None

    sys.settrace(trace)
    store = LocalStore(directory)
    store.promote(store.add(ARTIFACTS[1]).version)


def fill_the_disk(directory, room):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    with pytest.raises(OSError, match="too large"):
        add_and_promote(directory, None)


def in_a_process(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("first", [False, True])
@pytest.mark.slow
def test_a_kill_at_any_line_of_a_write_leaves_a_usable_store(tmp_path, first):
    for line in count():
        store = LocalStore(tmp_path / str(line))
        if not first:
            store.add(ARTIFACTS[0])
        status = in_a_process(add_and_promote, store.directory, line)
        assert store.pointer().live in (None if first else A, B)
        assert not any(hasattr(entry, "error") for entry in store.overview().versions)
        assert (
            store.promote(store.add(ARTIFACTS[2]).version).version
            == store.live_event().version
            == C
        )
        assert not list(store.directory.glob(".*draft"))
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert line > 20


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("held", [1, 2])
def test_a_full_disk_leaves_the_store_as_it_was(tmp_path, held):
    store = LocalStore(tmp_path)
    for data in ARTIFACTS[:held]:
        store.add(data)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert in_a_process(fill_the_disk, tmp_path, 50) == 0
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
