"""Figures must not flatter."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

import fraudscore
from fraudscore import artifact, drift
from tests.support import GAUSSIAN, SAMPLE, as_frame, made_up, same, table, trained
from training.data import copies

pytestmark = pytest.mark.slow


def flags(count, rows, seed, draw):
    rates = np.random.default_rng(seed).uniform([[0.03], [0.2]], [[0.3], [0.8]], (2, count))
    random = np.random.default_rng([seed, draw])
    y = random.random(rows) < 0.02
    return table(tuple("abcdefgh"[:count]), (random.random((rows, count)) < rates[y * 1]) * 1.0, y)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"method": "guided", "knn": "off"}])
def test_a_threshold_holds_for_the_shipped_model_where_scores_tie(options, lightgbm):
    for seed, count in enumerate((4, 6, 6, 8)):
        model, new = (
            trained(flags(count, 40_000, seed, 0), **options),
            flags(count, 200_000, seed, 1),
        )
        scores = model.log2_ratio(new.values)
        assert np.mean(scores[~new.y] >= model.threshold) <= 0.002
        assert model.reference.drift(np.column_stack([new.values, scores])).max() < drift.ALERT


@pytest.mark.parametrize("fee", [False, True])
def test_different_payments_of_one_amount_stay_in_the_test_on_later_rows(fee):
    random = np.random.default_rng(0)
    y = random.random(30_000) < 0.02
    amount = random.lognormal(2 + y, 0.7).round(1)
    data = table(
        ("amount", "fee", "log"), np.column_stack([amount, amount * 0.03, np.log(amount + 1)]), y
    )
    data = data if fee else table(("amount",), amount[:, None], y)
    later, early = trained(data).metadata.validation.later, trained(data.take(slice(21_000)))
    assert later.rows == 9000
    truth = average_precision_score(y[21_000:], early.log2_ratio(data.values[21_000:]))
    assert later.average_precision == pytest.approx(truth)


def test_rows_that_cannot_be_equal_by_chance_are_copies():
    values = made_up().values
    assert copies.first_copies(np.vstack([values, values[:5]]))[-5:].tolist() == [0, 1, 2, 3, 4]


def test_a_shuffled_row_number_is_no_feature_but_whole_amounts_are(run):
    data = made_up(300, 60)
    cents = np.random.default_rng(0).lognormal(8, 1, 300).round()
    rows = (
        as_frame(data).with_columns(cents=cents, items=cents % 7).sort("Class").with_row_index("X")
    )
    rows.sample(250, shuffle=True, seed=0).write_csv("rows.csv")
    assert "'X'" in run("train", "rows.csv", "--features", "all").err
    assert fraudscore.load("models").features == [*"abcd", "cents", "items"]


def compare(run, rows):
    rows.write_csv("test.csv")
    return json.loads(run("evaluate", "wide", "test.csv", "--against", "narrow", "--json").out)


@pytest.fixture
def rivals(run):
    as_frame(made_up(4000, 400)).write_csv("rows.csv")
    run("train", "rows.csv", "--features", "all", "--out", "wide")
    run("train", "rows.csv", "--features", "c", "--out", "narrow")


def test_evaluate_notices_training_rows_even_shuffled_rounded_and_among_new_ones(run, rivals):
    new = as_frame(made_up(4000, 400, seed=1))
    assert compare(run, new)["verdict"] == "better"
    old = pl.read_csv("rows.csv").sample(2000, seed=0).cast(pl.Float32).cast(new.schema)
    result = compare(run, pl.concat([old, new]))
    assert result["verdict"] == "withheld"
    assert "was trained on about 3" in result["cautions"][0]
    assert "about 100%" in run("evaluate", "narrow", "rows.csv").out


def test_the_pretrained_model_knows_the_sample(run):
    assert "flatter" in run("evaluate", GAUSSIAN, SAMPLE).out


@pytest.mark.parametrize("mark", ["blocked_left_out", "estimated_probability"])
def test_a_verdict_is_given_only_if_the_unknown_labels_cannot_reverse_it(run, rivals, mark):
    new = as_frame(made_up(4000, 400, seed=1))
    for unknown, verdict in ((3, "better"), (300, "withheld")):
        result = compare(
            run, new.with_columns(pl.when(pl.row_index() < unknown).then(1).alias(mark))
        )
        assert (result["verdict"], f"{unknown} blocked" in result["cautions"][0]) == (verdict, True)


def test_a_listing_gives_each_figures_basis(run, store):
    store.add(artifact.encode(trained(made_up(), fraud_rate=0.002)))
    listed = run("models", "list").out
    assert all(fact in listed for fact in ("0.200%", "5.000%", "2,000 rows, out of fold"))


def test_a_feature_that_moves_with_the_season_gets_a_level_of_its_own():
    data = made_up(40_000, 400)
    data.values[:, 0] += np.sin(np.arange(40_000) / 2000)
    model = trained(data)
    for start in range(0, 40_000, 5000):
        rows = data.values[start : start + 2000] + np.array([0, 1, 0, 0])
        index = model.reference.drift(np.column_stack([rows, model.log2_ratio(rows)]))
        assert (index >= model.reference.levels)[:4].tolist() == [False, True, False, False]


def test_rounding_to_fp32_is_no_drift_and_a_feed_that_goes_blank_is():
    data = made_up()
    values = np.column_stack([data.values[:, :2].round() + 9.99, (data.values[:, 2] > 2) * 1.0])
    model = trained(table(tuple("abc"), values, data.y), fill_blanks=True)
    rounded = values.astype(np.float32).astype(float)
    assert model.reference.drift(np.column_stack([rounded, model.log2_ratio(rounded)])).max() < 0.05
    values[:, 2] = np.nan
    assert (model.reference.blank_drift(values) > drift.ALERT).tolist() == [False, False, True]


def test_estimated_frauds_are_not_learnt_unless_they_are_most_of_the_frauds():
    data = made_up(frauds=200)
    for count, is_learnt in ((50, False), (150, True)):
        estimated = data.y & (data.y.cumsum() <= count)
        model = trained(replace(data, estimated=estimated), shrinkage=0.0)
        expected = trained(data if is_learnt else data.take(~estimated), shrinkage=0.0)
        assert same(model.log2_ratio(data.values), expected.log2_ratio(data.values))
