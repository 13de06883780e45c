import json

import pytest

from fraudscore import FraudscoreError, artifact
from fraudscore.errors import RefusedError
from fraudscore.store.pointer import Trial
from fraudscore.store.promotion import Store
from tests.app.runtime.test_trial_history import with_keys
from tests.payments import history_model
from tests.support import made_up, trained
from tests.versions import VERSIONS

A, B, C = VERSIONS


@pytest.mark.parametrize(
    "ending",
    [
        lambda store: store.stop_trial(),
        lambda store: store.promote(C),
        lambda store: store.promote(B),
        lambda store: store.rollback(),
        lambda store: store.set_thresholds(9.0, None),
    ],
)
def test_a_trial_ends_at_any_other_change(store, ending):
    store.promote(B)
    assert store.start_trial(C, 0.05).share == 0.05
    assert (store.pointer().live, store.pointer().trial) == (B, Trial(C, 0.05))
    assert ending(store).live
    assert store.pointer().trial is None


def test_the_history_records_trials_and_a_rollback_passes_over_them(store):
    store.promote(B)
    for share in (0, 0.5, 0.5):
        store.start_trial(C, share)
    store.stop_trial()
    store.stop_trial()
    events = [(e.action, e.version, e.share) for e in store.pointer().history[2:]]
    assert events == [("trial", C, 0), ("trial", C, 0.5), ("stop", C, None)]
    assert store.overview().rollback_to == store.rollback().version == A
    assert store.overview().rollback_to is None


def test_a_trial_must_be_another_version_that_reads_the_live_requests(store):
    wide, narrow = (store.add(artifact.encode(trained(made_up(d=d)))).version for d in (5, 3))
    for version, share, cause in [(wide, 0, "'e'"), (A, 0, "is live"), (B, 5, "from 0 to 1")]:
        with pytest.raises(FraudscoreError, match=cause):
            store.start_trial(version, share)
    assert store.start_trial(narrow, 0).features == list("abcd")


def test_a_change_from_a_version_that_is_not_live_is_refused(store):
    store.promote(B)
    store.promote(C)
    assert store.expecting(C).rollback().version == B
    before = store.pointer()
    for change in (
        lambda: store.expecting(C).rollback(),
        lambda: store.expecting(C).promote(A),
        lambda: store.expecting(C).stop_trial(),
        lambda: store.expecting(C).start_trial(A, 0),
        lambda: store.expecting("").set_thresholds(9.0, None),
    ):
        with pytest.raises(RefusedError, match=f"the live version is {B}"):
            change()
    assert store.pointer() == before


def test_a_rollback_to_other_inputs_says_what_will_break(store, run):
    narrow = store.add(artifact.encode(trained(made_up(d=3)))).version
    assert store.promote(narrow).breaks is None
    said = run("models", "rollback", "--from", narrow).out
    assert f"may now fail, because {A} needs features that {narrow} does not ('d')" in said


def test_the_command_starts_shows_and_stops_a_trial(store, run):
    assert "decides 5% of payments" in run("models", "trial", B, "--share", "0.05").out
    assert f"{B}  trial 5%" in run("models", "list").out
    assert json.loads(run("models", "list", "--json").out)["trial"] == {"version": B, "share": 0.05}
    assert "--stop alone" in run("models", "trial", B, "--stop", status=2).err
    assert f"{A} is live" in run("models", "trial", "--stop").out
    assert json.loads(run("models", "list", "--json").out)["trial"] is None


def test_a_trial_can_be_stopped_while_the_live_artifact_is_damaged(store):
    store.start_trial(B, 0.5)
    store.path(A).write_bytes(b"")
    with pytest.raises(RefusedError, match=r"no trial is running now, but .* is empty"):
        store.stop_trial()
    assert store.pointer().trial is None


@pytest.mark.slow
@pytest.mark.usefixtures("lightgbm")
def test_a_change_to_a_model_whose_keys_were_not_counted_says_so(tmp_path, run):
    store = Store(tmp_path / "models")
    models = history_model(), with_keys(("merchant",))
    both, merchant = (store.add(artifact.encode(model)).version for model in models)
    assert store.promote(merchant, force=True).uncounted is None
    assert f"{merchant} kept no history of 'card', so" in run("models", "rollback").out
    store.promote(merchant, force=True)
    assert "'card'" in store.start_trial(both, 0).uncounted
    assert store.promote(both).uncounted is None  # The trial has been counting.
