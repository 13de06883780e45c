import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple
from sklearn.metrics import average_precision_score, roc_auc_score

import fraudscore
from tests.support import ENSEMBLE, GAUSSIAN, SAMPLE, as_frame, made_up, sample
from training.evaluation.ranking import Ranking

tied_scores = st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=40)


@given(tied_scores, tied_scores, st.sampled_from([None, 0.01]))
def test_areas_equal_scikit_learn(fraud, legitimate, rate):
    scores, y = np.array(fraud + legitimate), np.arange(len(fraud + legitimate)) < len(fraud)
    weight = np.where(y, rate / len(fraud), (1 - rate) / len(legitimate)) if rate else None
    expected = average_precision_score(y, scores, sample_weight=weight), roc_auc_score(y, scores)
    assert astuple(Ranking.of(scores, y, rate).areas) == pytest.approx(expected)


@given(tied_scores, st.floats(0.001, 0.99))
def test_a_threshold_is_the_lowest_that_meets_its_rate_with_ties(legitimate, fpr):
    scores = np.array(legitimate)
    threshold = Ranking(np.zeros(1), np.sort(scores), 1).threshold(fpr)
    assert np.mean(scores >= threshold) <= fpr + 1e-9 < np.mean(scores >= threshold - 1e-6)


def test_evaluate_counts_rows_and_money_at_both_thresholds(run):
    result = json.loads(run("evaluate", GAUSSIAN, SAMPLE, "--json").out)
    model, data, amount = (
        fraudscore.load(GAUSSIAN),
        sample(),
        pl.read_csv(SAMPLE)["Amount"].to_numpy(),
    )
    scores = model.log2_ratio(data.values)
    assert result["average_precision"] == pytest.approx(average_precision_score(data.y, scores))
    for name, threshold in (("block", model.threshold), ("review", model.review_threshold)):
        row, flagged = result["thresholds"][name], scores >= threshold
        assert (row["caught"], row["missed"]) == (sum(data.y & flagged), sum(data.y & ~flagged))
        assert row["false_alarms"] == sum(~data.y & flagged) == 4800 - row["passed"]
        assert row["amount_missed"] == pytest.approx(amount[data.y & ~flagged].sum())
    assert all(r["false_positive_rate"] <= r["target_false_positive_rate"] for r in result["table"])


def test_amounts_that_are_not_numbers_cost_only_the_money_figures(run):
    pl.read_csv(SAMPLE).with_columns(Amount=pl.lit("five")).write_csv("rows.csv")
    result = run("evaluate", GAUSSIAN, "rows.csv")
    assert "No money figures" in result.err
    assert "fraud caught" not in result.out


def test_intervals_match_a_plain_bootstrap_of_rows(run):
    result = json.loads(run("evaluate", GAUSSIAN, SAMPLE, "--json").out)
    data, random = sample(), np.random.default_rng(1)
    scores = fraudscore.load(GAUSSIAN).log2_ratio(data.values)
    fraud, legitimate = scores[data.y], scores[~data.y]
    draws = [
        Ranking(
            np.sort(random.choice(fraud, 200)), np.sort(random.choice(legitimate, 4800)), 1
        ).areas
        for _ in range(1000)
    ]
    found = [result["average_precision_interval"], result["roc_auc_interval"]]
    assert np.array(found) == pytest.approx(
        np.quantile(list(map(astuple, draws)), [0.025, 0.975], axis=0).T, abs=0.006
    )


def test_a_comparison_is_paired(run):
    itself = json.loads(run("evaluate", GAUSSIAN, SAMPLE, "--against", GAUSSIAN, "--json").out)
    assert itself["difference"]["average_precision_interval"] == [0, 0]


def test_models_with_different_features_are_compared_on_the_same_rows(run):
    as_frame(made_up()).write_csv("rows.csv")
    run("train", "rows.csv", "--features", "d,a,b", "--out", "wide")
    run("train", "rows.csv", "--features", "c", "--out", "narrow")
    both = json.loads(run("evaluate", "wide", "rows.csv", "--against", "narrow", "--json").out)
    alone = json.loads(run("evaluate", "narrow", "rows.csv", "--json").out)
    assert both["against"]["roc_auc"] == alone["roc_auc"] < both["roc_auc"]


@pytest.mark.parametrize(
    "command", [("train", SAMPLE), ("evaluate", GAUSSIAN, SAMPLE, "--against", ENSEMBLE)]
)
@pytest.mark.slow
def test_the_report_is_one_page_with_four_plots(run, tmp_path, command):
    run(*command, "--report", "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 4
    assert "average precision" in page
    assert not re.search(r'(src|href)="[^#]|<script', page)
    lead = page.partition("<svg")[0]
    assert re.search(r"On sample.csv. Made 20\d\d-\d\d-\d\d", lead)
    assert re.search(r"verdict><p>(\S+ blocks \d+ of \d+ frauds|These rows cannot say)", lead)


@pytest.mark.slow
def test_the_report_leads_with_the_verdict_its_cautions_and_both_models_money(run, tmp_path):
    command = ("evaluate", GAUSSIAN, SAMPLE, "--against", ENSEMBLE, "--report", "page.html")
    result = json.loads(run(*command, "--json").out)
    page = (tmp_path / "page.html").read_text()
    caught = [each["thresholds"]["block"]["amount_caught"] for each in (result, result["against"])]
    money = "<td>amount of fraud caught</td>" + "".join(f"<td>{n:,.2f}</td>" for n in caught)
    places = [page.index(part) for part in ("cannot say", *result["cautions"], money, "<svg")]
    assert (len(places), places) == (5, sorted(places))
