import json
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fraudscore
from fraudscore import FraudscoreError, artifact
from fraudscore.errors import RefusedError
from fraudscore.store.files import UnreachableError
from fraudscore.store.promotion import Store
from tests.support import FORMATS, SAMPLE, as_frame, free_port, made_up, trained
from tests.versions import ARTIFACTS, VERSIONS

A, B, C = VERSIONS


def at_once(url, change, arguments):
    """Each writer has a client of its own. Returns the versions of those that succeeded."""
    start = threading.Barrier(len(arguments))

    def write(argument):
        store = Store(url)
        start.wait()
        try:
            return change(store, argument).version
        except RefusedError:
            return None

    with ThreadPoolExecutor(len(arguments)) as pool:
        return [version for version in pool.map(write, arguments) if version]


def test_a_bucket_and_a_directory_follow_the_same_rules(remote, store):
    wide = artifact.encode(trained(made_up(d=5)))

    def story(store):
        entries = [store.promote(B), store.start_trial(C, 0.1), store.set_thresholds(9.0, None)]
        with pytest.raises(RefusedError, match="'e'"):
            store.promote(version := store.add(wide).version)
        entries += [store.promote(version, force=True), store.rollback(), store.rollback()]
        events = [(event.action, event.version) for event in store.pointer().history]
        return entries, events, store.overview().versions

    assert story(remote) == story(store)


def test_eight_racing_writers_all_enter_the_history(bucket):
    model = artifact.decode(ARTIFACTS[0])
    copies = [artifact.encode(model.with_thresholds(50.0 + i, None)) for i in range(80)]
    assert len(at_once(bucket, Store.add, copies[:8])) == 8
    store = Store(bucket)
    promoted = [store.pointer().live]
    for start in range(8, 80, 8):
        versions = [store.add(data).version for data in copies[start : start + 8]]
        promoted += at_once(bucket, Store.promote, versions)
    assert len(promoted) == 73
    assert sorted(event.version for event in store.pointer().history) == sorted(promoted)


def test_racing_rollbacks_from_one_version_go_back_one(remote, bucket):
    remote.promote(B)
    remote.promote(C)
    assert set(at_once(bucket, lambda store, _: store.expecting(C).rollback(), range(8))) == {B}
    assert [event.version for event in remote.pointer().history] == [A, B, C, B]


def test_a_write_that_is_sent_twice_is_made_once(remote, monkeypatch):
    remote.promote(B)
    remote.promote(C)
    replace = remote.files.replace
    monkeypatch.setattr(remote.files, "replace", lambda *write: replace(*write) and replace(*write))
    assert remote.rollback().version == remote.pointer().live == B


def test_damage_is_reported_and_mended_as_in_a_directory(remote):
    assert not any(hasattr(entry, "error") for entry in remote.overview().versions)
    remote.files.write(f"{B}.safetensors", b"")
    remote.files.write("live.json", b"{")
    overview = remote.overview()
    assert [entry.version for entry in overview.versions if hasattr(entry, "error")] == [B]
    assert f"{remote.location}/live.json is damaged" in overview.error
    remote.add(ARTIFACTS[1])
    assert remote.promote(B, force=True).live
    assert remote.files.read("live.json.damaged").data == b"{"


def test_a_directory_of_the_first_release_can_be_copied_into_a_bucket(bucket):
    store = Store(bucket)
    for path in (FORMATS / "store-1").iterdir():
        store.files.write(path.name, path.read_bytes())
    assert store.overview() == Store(FORMATS / "store-1").overview()


def test_the_commands_and_the_library_take_a_bucket(bucket, run, monkeypatch):
    as_frame(made_up()).write_csv("rows.csv")
    said = run("train", "rows.csv", "--features", "all", "--models", f"{bucket}/").out
    assert f"to the store {bucket}." in said
    first = fraudscore.load(bucket).version
    Path("next").write_bytes(ARTIFACTS[1])
    run("models", "add", "next", "--promote", "--models", bucket)
    assert B in run("score", bucket, "rows.csv").err
    for name in (f"{bucket}/{first}", f"{bucket}/{first}.safetensors"):
        assert first in run("score", name, "rows.csv").err
    assert first in run("evaluate", B, "rows.csv", "--against", first, "--models", bucket).out
    refusal = run("history", "load", bucket, "rows.csv", "--database", "sqlite:///log", status=1)
    assert "history" in refusal.err
    monkeypatch.setenv("FRAUDSCORE_MODELS", bucket)
    assert json.loads(run("models", "list", "--json").out)["live"] == B
    assert not list(Path().glob("s3*"))


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "hunter2"}, "403 Forbidden"),
        ({"AWS_ACCESS_KEY_ID": "hunter2\n"}, "AWS_ACCESS_KEY_ID holds a line break"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "AWS_ENDPOINT_URL must be a URL"),
    ],
)
def test_bad_variables_stop_training_before_it_starts(bucket, run, monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    error = run("train", SAMPLE, "--models", bucket, status=1).err
    assert cause in error
    assert error.count("\n") == 1
    assert "hunter2" not in error


def test_a_bad_name_gets_its_cause(bucket, run):
    assert "NoSuchBucket" in run("models", "list", "--models", "s3://absent/x", status=1).err
    assert "no store at" in run("models", "list", "--models", bucket, status=1).err
    with pytest.raises(FraudscoreError, match="a bucket is named") as refusal:
        fraudscore.load("s3://key:hunter2@models/x")
    assert "hunter2" not in str(refusal.value)


def test_an_outage_is_never_taken_for_damage(remote, bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    store = Store(bucket)
    for use in (store.overview, store.last_good, lambda: store.add(ARTIFACTS[0])):
        with pytest.raises(UnreachableError, match="cannot be reached"):
            use()


@pytest.mark.parametrize("url", ["gs://models/x", "https://127.0.0.1/x", "file:///x"])
def test_any_other_scheme_is_an_error_and_makes_no_folder(run, url):
    shutil.copy(SAMPLE, "rows.csv")
    for command in (["train", "rows.csv", "--models", url], ["score", url, "rows.csv"]):
        assert "a path or s3://" in run(*command, status=2 if "train" in command else 1).err
    with pytest.raises(FraudscoreError, match="give a path or s3://"):
        fraudscore.load(url)
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]


def test_without_its_library_a_bucket_names_the_extra(bucket, monkeypatch):
    monkeypatch.delitem(sys.modules, "fraudscore.store.bucket", raising=False)
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(FraudscoreError, match=r"fraudscore\[s3\]"):
        fraudscore.load(bucket)
