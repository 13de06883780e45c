import json
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import fraudscore
from examples.simulate import simulate
from fraudscore import artifact
from fraudscore.inputs import dataset
from fraudscore.inputs.categories import code
from fraudscore.inputs.description import Input, Inputs
from tests.payments import INPUTS, OPTIONS, ROWS, history_model
from tests.support import same, trained
from training.data import category_tables, folds
from training.evaluation import thresholds

pytestmark = pytest.mark.slow

CODES = Inputs((Input("code", "category"),))


def coded(values, rows=20_000, seed=0):
    """One code in five is ten times as risky as the others."""
    random = np.random.default_rng(seed)
    codes = random.integers(values, size=rows)
    return pl.DataFrame(
        {"code": codes, "Class": random.random(rows) < 0.02 + 0.18 * (codes % 5 == 0)}
    )


@pytest.mark.parametrize("values", [2, 200])
@pytest.mark.parametrize("options", [{}, {"method": "undersampling", "knn": "off"}])
def test_both_kinds_of_model_learn_a_category_and_say_how_well(values, options):
    model, new = trained(dataset.of_frame(CODES, coded(values)), **options), coded(values, seed=1)
    found = roc_auc_score(new["Class"], model.log2_ratio(new))
    assert found == pytest.approx(roc_auc_score(new["Class"], new["code"] % 5 == 0), abs=0.03)
    assert model.metadata.validation.out_of_fold.roc_auc == pytest.approx(found, abs=0.03)


def test_a_category_that_says_nothing_is_not_praised():
    rows = coded(1000).with_columns(pl.col("Class").shuffle(0))
    figures = trained(dataset.of_frame(CODES, rows)).metadata.validation.out_of_fold
    assert figures.roc_auc == pytest.approx(0.5, abs=0.03)


def test_rare_values_stay_out_of_the_artifact_and_score_as_unseen_ones_do(monkeypatch):
    monkeypatch.setattr(category_tables, "MAX_ENTRIES", 150)
    rows = coded(200).cast({"code": pl.String})
    model = trained(
        dataset.of_frame(CODES, rows.with_columns(rows["code"].scatter(range(9), "rare")))
    )
    assert len(model.categories.codes) == 151
    assert code("rare") not in model.categories.codes
    assert len(set(model.log2_ratio(pl.DataFrame({"code": ["rare", "new", " ", None]})))) == 1
    spellings = (
        pl.DataFrame({"code": [5]}),
        pd.DataFrame({"code": [5.0]}),
        pd.DataFrame({"CODE": ["05"]}),
    )
    assert len({model.log2_ratio(frame)[0] for frame in spellings}) == 1


def test_each_forward_fold_is_fitted_on_labels_that_were_known_when_its_test_began():
    data = dataset.of_frame(INPUTS, ROWS)
    pairs = folds.forward(data)
    assert len(pairs) == 3
    assert np.sum([testing for _, testing in pairs], axis=0).max() == 1
    for fitting, testing in pairs:
        assert data.time[fitting].max() + 3 * 86_400 <= data.time[testing].min()


def test_the_order_of_the_rows_changes_no_model(run):
    ROWS.write_csv("sorted.csv")
    pl.concat([ROWS, ROWS[:50]]).sample(fraction=1, shuffle=True, seed=1).write_parquet(
        "other.parquet"
    )
    for name in ("sorted.csv", "other.parquet"):
        assert "Forward in time" in run("train", name, *OPTIONS, "--out", f"{name}.model").out
    assert (
        fraudscore.load("sorted.csv.model").version
        == fraudscore.load("other.parquet.model").version
    )


def test_a_history_finds_more_fraud_and_its_model_is_safe_without_one(lightgbm):
    model, rows = history_model(), simulate(cards=150, days=60, seed=2)
    data = dataset.of_frame(INPUTS, rows)
    scores, blind = model.log2_ratio(rows), model.score_in_slices(data.values)
    assert average_precision_score(data.y, scores) > average_precision_score(data.y, blind) + 0.1
    assert np.mean(blind[~data.y] >= model.threshold) < 0.003


def test_files_the_library_and_evaluate_replay_alike_and_reasons_add_up(run, tmp_path, lightgbm):
    (tmp_path / "model").write_bytes(artifact.encode(model := history_model()))
    ROWS.reverse().write_csv("rows.csv")
    since = (ROWS["time"] >= datetime(2026, 2, 20)).reverse()
    expected = model.log2_ratio(ROWS.reverse().to_pandas())[since]
    scored = pl.read_csv(
        run("score", "model", "rows.csv", "--since", "2026-02-20", "--explain").out.encode()
    )
    assert same(scored["log2_ratio"], expected)
    assert same(scored.select(pl.sum_horizontal("base", "^contribution_.*$"))["base"], expected)
    assert scored["value_of_payments by this card in the last day"].max() > 1
    result = json.loads(run("evaluate", "model", "rows.csv", "--since", "2026-02-20", "--json").out)
    assert result["average_precision"] == pytest.approx(
        average_precision_score(scored["is_fraud"], expected)
    )


def test_all_features_take_text_but_not_what_is_unique_a_date_or_a_card_number(run):
    ROWS.with_columns(
        note="n" + pl.col("payment"),
        day=pl.col("time").dt.strftime("%d/%m/%Y"),
        mcc=pl.col("category").str.len_chars() + 5400,
        number=pl.Series([4111111111111111, 5555555555554444, 378282246310005] * len(ROWS))[
            : len(ROWS)
        ],
    ).write_csv("rows.csv")
    result = run("train", "rows.csv", *OPTIONS, "--categories", "mcc", "--exclude", "card")
    assert "'note', 'day', 'number'" in result.err
    assert {column.name: column.kind for column in fraudscore.load("models").inputs.columns} == {
        **dict.fromkeys(("merchant", "category", "mcc"), "category"),
        "amount": "number",
        "time": "time",
    }
    for option in ("--history", "--categories"):
        assert "tokens" in run("train", "rows.csv", *OPTIONS, option, "number", status=1).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([*OPTIONS, "--label-delay", 40], "too short a period"),
        (["--label", "is_fraud", "--history", "card"], "need --time"),
        ([*OPTIONS, "--history", "device"], "missing column 'device'"),
        ([*OPTIONS, "--amount", "sum"], "missing column 'sum'"),
        ([*OPTIONS, "--missed-cost", "15"], "give both"),
        ([*OPTIONS, "--time", "category"], "expected a time"),
    ],
)
def test_a_refused_run_names_the_cause(run, options, cause):
    ROWS.write_csv("rows.csv")
    assert cause in run("train", "rows.csv", *options, status=1).err


def test_the_summary_warns_of_a_poor_gaussian_first_and_of_random_folds(run):
    ROWS.with_columns(pl.col("is_fraud").shuffle(0)).write_csv("rows.csv")
    out = run("train", "rows.csv", "--label", "is_fraud", "--features", "amount,category").out
    assert "--ensemble" in out.splitlines()[0]
    assert "may be too high" in out


def test_costs_set_the_threshold_and_evaluate_totals_them(run):
    ROWS.write_csv("rows.csv")
    for name, missed in (("cheap", "1"), ("dear", "150+100%")):
        run(
            "train",
            "rows.csv",
            *OPTIONS,
            "--missed-cost",
            missed,
            "--decline-cost",
            "5+10%",
            "--out",
            name,
        )
    model, y, amount = fraudscore.load("dear"), ROWS["is_fraud"] == 1, ROWS["amount"].to_numpy()
    assert model.threshold < fraudscore.load("cheap").threshold
    blocked, y = model.log2_ratio(ROWS) >= model.threshold, y.to_numpy()
    result = json.loads(run("evaluate", "dear", "rows.csv", "--json").out)
    assert result["cost_of_blocking_nothing"] == pytest.approx(sum(150 + amount[y]))
    cost = sum(150 + amount[y & ~blocked]) + sum(5 + amount[~y & blocked] / 10)
    assert result["thresholds"]["block"]["cost"] == pytest.approx(cost)


def test_no_threshold_costs_less_than_the_chosen_one():
    random = np.random.default_rng(0)
    for _ in range(50):
        scores, y, loss = (
            random.integers(6, size=12) * 1.0,
            random.random(12) < 0.4,
            random.random(12),
        )
        costs = [
            loss @ ((scores >= t) != y) for t in (thresholds.by_cost(scores, y, loss), *range(7))
        ]
        assert costs[0] == pytest.approx(min(costs))
