"""A trial of raw payments, whose model reads other keys than the live one."""

from contextlib import closing
from functools import cache

import numpy as np
import pytest
from msgspec import structs

from fraudscore import artifact
from fraudscore.inputs import dataset
from fraudscore.inputs.description import Input, Inputs
from fraudscore.log import schema
from fraudscore.log.database import Database
from fraudscore.store.promotion import Store
from tests.app.runtime.test_history import requests, stored
from tests.app.runtime.test_trials import batch, begin, column, get
from tests.payments import INPUTS, ROLES, ROWS, history_model
from tests.support import ADMIN, same, trained, wait_for

pytestmark = pytest.mark.usefixtures("lightgbm")

# No fraud is ever reported, so that a file's scores are those of the service.
ALL = ROWS.drop("is_fraud")[-3000:]
NEW = requests(ROWS[-600:])


@cache
def with_keys(*keys):
    """Its inputs come in another order. Without keys, it reads cards as categories."""
    kinds = {"key": "key" if keys else "category"}
    columns = [Input(c.name, kinds.get(c.kind, c.kind)) for c in INPUTS.columns[::-1]]
    inputs = Inputs(tuple(columns), structs.replace(ROLES, keys=keys))
    options = {"method": "guided", "knn": "off"} if keys else {}
    return trained(dataset.of_frame(inputs, ROWS), **options)


def other_keys():
    return with_keys(("merchant",), ("card", "merchant"))


@pytest.fixture
def start(serve, run, tmp_path):
    def started(database, live, tried):
        ALL[: -len(NEW)].write_csv("past.csv")
        for model in (live, tried):
            Store(tmp_path / "models").add(artifact.encode(model))
            if model.inputs.roles.keys:
                run("history", "load", model.version, "past.csv", "--database", database)
        return serve(database=database, admin_token="admin-secret", database_wait=20)

    return started


def check(answers, *models):
    for model in models:
        rows = column(answers) == model.version
        assert rows.sum() > 100
        expected = model.log2_ratio(ALL)[-len(NEW) :][rows]
        assert same(column(answers, "log2_ratio")[rows], expected)
        said = {answers[i].get("history") for i in np.flatnonzero(rows)}
        assert said == {bool(model.inputs.roles.keys) or None}


def test_each_model_sees_its_own_keys_and_every_payment_counts_once(start, database, run):
    live, tried = history_model(), other_keys()
    server = start(database, live, tried)
    begin(server, tried.version, 0.5)
    check(batch(server, NEW, "dry_run=true&explain=true"), live, tried)
    answers = [server.post("/score", json=payment).json() for payment in NEW[:20]]
    answers += batch(server, NEW[20:])
    check(answers, live, tried)
    assert batch(server, NEW) == [pytest.approx(answer) for answer in answers]

    ALL.write_csv("all.csv")
    for model in (live, tried):
        run("history", "load", model.version, "all.csv", "--database", "sqlite:///whole.db")
    found, expected = stored(database), stored("sqlite:///whole.db")
    assert same([found[code] for code in expected], [*expected.values()])

    for version in (live.version, tried.version):
        answer = next(a for a in answers if a["model_version"] == version)
        shown = get(server, f"/decisions/{answer['id']}")
        total = shown["base"] + sum(reason["contribution"] for reason in shown["reasons"])
        assert (shown["model_version"], total) == (version, pytest.approx(answer["log2_ratio"]))
    rates = get(server, "/monitor")["trial"]["decision_rates"]["live"]
    preview = get(server, f"/models/{live.version}/preview")
    assert (preview["payments"], preview["live"]["decision_rates"]) == (len(NEW), rates)
    refused = server.get(f"/models/{tried.version}/preview", headers=ADMIN).json()
    assert "needs the history of 'card+merchant'" in refused["detail"]


def test_a_trial_may_drop_the_history(start):
    live, tried = history_model(), with_keys()
    server = start("sqlite:///log.db", live, tried)
    begin(server, tried.version, 0.5)
    check(batch(server, NEW, "explain=true"), live, tried)


def test_a_trial_may_be_the_first_model_with_a_history(start):
    live, tried = with_keys(), other_keys()
    server = start("sqlite:///log.db", live, tried)
    odd = [NEW[0] | {"time": "2150-01-01", "payment": "ahead"}, NEW[0] | {"amount": 1e200}]

    def replies():
        return [server.post("/score", json=payment).json() for payment in odd]

    before = replies()
    assert "overflows" in str(before[1])
    begin(server, tried.version)
    assert replies() == before
    begin(server, tried.version, 0.5)
    check(batch(server, NEW), live, tried)


def test_the_loss_of_a_trials_own_key_changes_no_live_answer(start):
    live, tried = history_model(), other_keys()
    server = start("sqlite:///log.db", live, tried)
    begin(server, tried.version, 0.5)
    with closing(Database("sqlite:///log.db")) as log, log.writing() as connection:
        name = schema.loaded_keys.c.name
        connection.execute(schema.loaded_keys.delete().where(name == "card+merchant"))
    wait_for(lambda: not column(batch(server, NEW[:20], "dry_run=true"), "history").all())
    answers = batch(server, NEW)
    check(answers, live)
    assert (column(answers, "history") == (column(answers) == live.version)).all()
