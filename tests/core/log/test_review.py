"""The review queue and analysts' labels, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
import sqlalchemy as sa

from fraudscore import artifact
from fraudscore.answers import decide
from fraudscore.errors import RefusedError
from fraudscore.log import reading
from fraudscore.log.database import Database
from fraudscore.log.review import labels, queue
from fraudscore.log.review.verdicts import Verdict
from fraudscore.log.rows import rows_of
from fraudscore.log.writing import DecisionWriter, report_outcomes
from tests.versions import ARTIFACTS

NONE = Verdict(None, False)
# The id, the amount and the decision, oldest first.
DECIDED = [
    ("retried", 900, "review"),
    ("a", 5, "block"),
    ("blank", None, "review"),
    ("allowed", 800, "allow"),
    ("b", 5, "review"),
    ("refund", -3, "block"),
    ("large", 70, "review"),
    ("blank too", None, "block"),
    ("retried", 6, "block"),
]


@pytest.fixture
def log(database):
    model, (ids, amounts, decisions) = artifact.decode(ARTIFACTS[0]), zip(*DECIDED, strict=True)
    answers = decide(model, np.zeros((len(ids), 4)), 0, 0, explain=False)
    answers.amounts = amounts
    rows = rows_of(answers, ids, [1, 2, 3, 4, 5, 6, 7, 8, 7])
    with closing(Database(database)) as log:
        made = [row | {"decision": d} for row, d in zip(rows, decisions, strict=True)]
        DecisionWriter(log).write([model], made)
        yield log


def shown(log, key):
    found = reading.decisions_on(log, key, 1)[0]
    return found["fraud"], found["labelled"], found["reported"]


def test_pages_by_amount_skip_nothing_while_their_rows_are_labelled(log):
    found, after = [], None
    for left in range(7, 0, -1):
        page, after = queue.page(log, "amount", 1, after)
        assert page["waiting"] == left
        found.append(page["payments"][0]["id"])
        labels.label(log, found[-1], True, NONE)
    assert after is None
    assert found == ["large", "retried", "b", "a", "refund", "blank too", "blank"]
    assert [row["id"] for row in labels.recent(log, 3)] == found[:-4:-1]


def test_a_labelled_payment_leaves_the_queue_though_one_of_the_same_nanosecond_waits(log):
    labels.label(log, "large", False, NONE)
    assert queue.page(log, "amount", 9, None)[0]["payments"][0]["id"] == "retried"


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_is_not_given_a_new_statement_to_keep_for_each_length_of_list(log):
    def statements(count):
        found.clear()
        assert len(queue.page(log, "newest", count, None)[0]["payments"]) == count
        report_outcomes(log, {f"{count}-{i}": True for i in range(count)})
        return set(found)

    found = []
    with log.transaction() as connection:
        sa.event.listen(connection.engine, "before_cursor_execute", lambda *a: found.append(a[2]))
    assert statements(2) == statements(3) != set()


def test_of_racing_labels_that_disagree_only_one_side_is_saved(log):
    def give(fraud):
        with suppress(RefusedError):
            return labels.label(log, "a", fraud, NONE).fraud

    with ThreadPoolExecutor(8) as pool:
        saved = list(pool.map(give, [True, False] * 4))
    winner = shown(log, "a")[0]
    assert saved == [fraud if fraud is winner else None for fraud in [True, False] * 4]


def test_an_undo_brings_back_the_report_that_labels_covered_with_its_time(log):
    report_outcomes(log, {"a": True})
    before, verdict = shown(log, "a"), Verdict(True, False)
    for fraud in (False, True, False, None, None, None):
        verdict = labels.label(log, "a", fraud, verdict)
    assert (shown(log, "a"), labels.recent(log, 9)) == (before, [])


def test_an_undo_brings_back_the_label_that_was_replaced(log):
    anns = labels.label(log, "a", True, NONE)
    bobs = labels.label(log, "a", False, anns)
    assert labels.label(log, "a", None, bobs) == anns == Verdict(True, True)
    with pytest.raises(RefusedError):  # A retry must not undo Ann's as well.
        labels.label(log, "a", None, bobs)
    assert labels.label(log, "a", None, anns) == NONE


def test_a_report_that_confirms_a_label_cannot_be_undone(log):
    verdict = labels.label(log, "a", True, NONE)
    _, _, known_since = shown(log, "a")
    assert report_outcomes(log, {"a": True}) == ([], 0)
    with pytest.raises(RefusedError):
        labels.label(log, "a", None, verdict)
    assert shown(log, "a") == (True, False, known_since)
