import json

import polars as pl
import pytest

import fraudscore
from tests.support import SAMPLE, as_frame, made_up

pytestmark = pytest.mark.slow

ROWS = as_frame(made_up())


def test_the_first_model_goes_live_and_the_next_waits_for_promotion(run):
    result = run("train", SAMPLE)
    first = fraudscore.load("models").version
    for fact in (
        "average precision",
        "ROC AUC",
        "false alarms",
        "zero",
        "first 70%",
        "4.000%",
        "It is live",
    ):
        assert fact in result.out
    assert "Validating" in result.err
    assert "models promote" in run("train", SAMPLE, "--seed", 1).out
    assert fraudscore.load("models").version == first
    run("train", SAMPLE, "--seed", 1, "--promote")
    assert fraudscore.load("models").version != first


def test_all_features_leave_out_labels_ids_indices_and_our_own_columns(run):
    noise = pl.col("a").shuffle(1)
    others = [
        "ID",
        "card_id",
        "orderId",
        "index",
        "log2_ratio",
        "label",
        "contribution_a",
        "secret",
    ]
    frame = ROWS.with_columns(*(noise.alias(name) for name in others), paid=noise)
    frame.with_row_index("n", 1).with_row_index("").write_csv("rows.csv")
    result = run("train", "rows.csv", "--features", "all", "--exclude", "Secret", "--out", "m")
    assert fraudscore.load("m").features == ["a", "b", "c", "d", "paid"]
    assert "'card_id'" in result.err


def test_blanks_are_refused_unless_they_are_to_be_filled(run):
    frame = ROWS.with_columns(ROWS["b"].clone().scatter([5, 9], None))
    frame.write_csv("rows.csv")
    assert "line 7, column 'b'" in run("train", "rows.csv", "--features", "all", status=1).err
    run("train", "rows.csv", "--features", "all", "--missing", "median")
    assert fraudscore.load("models").inputs.columns[1].fill == pytest.approx(frame["b"].median())
    scored = pl.read_csv(run("score", "models", "rows.csv").out.encode())
    assert scored["imputed"][4:6].to_list() == [None, "b"]
    assert json.loads(run("evaluate", "models", "rows.csv", "--json").out)["rows"] == 2000


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "missing column 'V1'"),
        (["--features", "a,Class"], "'Class' cannot be a feature"),
        (["--features", "a,A"], "duplicate"),
        (["--features", "a", "--label", "b"], "line 2, column 'b': expected a label"),
        (["--features", "all", "--exclude", "z"], "--exclude names 'z'"),
        (["--features", "all", "--knn", "5"], "need --ensemble"),
        (["--block-fpr", "0.1", "--review-fpr", "0.01"], "at least --block-fpr"),
        (["--features", "all", "--out", "rows.csv"], "would destroy"),
        (["--features", "all", "--report", "nowhere/page.html"], "directory does not exist"),
    ],
)
def test_a_refused_run_names_the_cause_and_writes_nothing(run, tmp_path, options, cause):
    ROWS.write_csv("rows.csv")
    assert cause in run("train", "rows.csv", *options, status=1).err
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_the_summary_gives_the_filters_counts_and_effect(run):
    ROWS.write_csv("rows.csv")
    out = run(
        "train",
        "rows.csv",
        "--features",
        "all",
        "--ensemble",
        "--method",
        "undersampling",
        "--knn",
        5,
    ).out
    for fact in ("Noise filter used", "safe", "borderline", "noise", "with it", "without it"):
        assert fact in out


def test_card_numbers_are_refused_as_a_numeric_feature_too(run):
    numbers = [4111111111111111, 5555555555554444, 378282246310005, 4012888888881881]
    ROWS.with_columns(pan=pl.Series(numbers * 500)).write_csv("rows.csv")
    assert "holds card numbers" in run("train", "rows.csv", "--features", "a,pan", status=1).err
    run("train", "rows.csv", "--features", "a,pan", "--allow-card-numbers")
