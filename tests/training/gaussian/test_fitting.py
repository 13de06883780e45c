from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.metrics import roc_auc_score

from fraudscore import FraudscoreError
from tests.support import made_up, same, sample, table, trained
from training import pipeline
from training.data import copies, folds
from training.options import Options


def textbook(data, rows, shrinkage=0.0):
    legitimate, fraud = data.values[~data.y], data.values[data.y]
    covariance = shrinkage * np.cov(legitimate.T) + (1 - shrinkage) * np.cov(fraud.T)
    return (
        multivariate_normal(fraud.mean(axis=0), covariance).logpdf(rows)
        - multivariate_normal(legitimate.mean(axis=0), np.cov(legitimate.T)).logpdf(rows)
    ) / np.log(2)


@pytest.mark.parametrize("shrinkage", [0.0, 0.9, 1.0])
def test_scores_equal_scipy(shrinkage):
    data = sample()
    model = trained(data, shrinkage=shrinkage)
    assert same(model.log2_ratio(data.values), textbook(data, data.values, shrinkage))


def test_a_row_far_from_both_classes_gets_its_finite_ratio():
    data, far = sample(), np.full((2, 28), 1e6)
    assert same(trained(data, shrinkage=0.0).log2_ratio(far), textbook(data, far))


def test_a_columns_unit_changes_no_score_and_no_threshold():
    data, unit = made_up(), np.array([1e-8, 1e8, 3e-200, 7e150])
    model, scaled = trained(data), trained(replace(data, values=data.values * unit))
    assert same(scaled.log2_ratio(data.values * unit), model.log2_ratio(data.values))
    assert same(scaled.threshold, model.threshold)


@pytest.mark.parametrize("shrinkage", [0.0, "auto"])
def test_constant_and_duplicated_columns_change_no_score(shrinkage):
    data = made_up()
    x = np.column_stack(
        [data.values, np.full(2000, 0.1), data.values[:, 0], 1e9 * data.values[:, 1]]
    )
    wider = trained(table(tuple("abcdefg"), x, data.y), shrinkage=shrinkage)
    assert same(wider.log2_ratio(x), trained(data, shrinkage=shrinkage).log2_ratio(data.values))


@pytest.mark.parametrize("shrinkage", [0.0, "auto"])
def test_fewer_frauds_than_features_still_find_new_frauds(shrinkage):
    model, new = trained(made_up(frauds=8, d=30), shrinkage=shrinkage), made_up(d=30, seed=1)
    assert roc_auc_score(new.y, model.log2_ratio(new.values)) > 0.99


def test_a_column_that_only_frauds_move_is_used():
    data = made_up(d=2)
    x = np.column_stack([np.random.default_rng(5).normal(size=2000), data.y * 5.0])
    assert roc_auc_score(data.y, trained(replace(data, values=x)).log2_ratio(x)) == 1


def test_copies_of_a_row_share_a_fold_and_every_fold_has_both_classes():
    data = made_up(rows=60, frauds=5)
    x, y = np.tile(data.values, (3, 1)), np.tile(data.y, 3)
    x[:, 0] = np.tile(np.arange(60), 3)
    x[60:][x[60:] == 0] *= -1
    first = copies.first_copies(x)
    fold = folds.assign(first, y, seed=3)
    assert first.tolist() == list(range(60)) * 3
    assert (fold.reshape(3, 60) == fold[:60]).all()
    assert set(fold[y]) == set(fold[~y]) == set(range(5))


def test_out_of_fold_scores_come_from_the_other_folds_alone():
    data = made_up()
    scores = pipeline.train(data, Options(shrinkage=0.0)).out_of_fold
    held = folds.assign(np.arange(2000), data.y, seed=0) == 2
    rest = replace(data, values=data.values[~held], y=data.y[~held])
    assert same(scores[held], textbook(rest, data.values[held]))


def test_later_figures_use_a_model_that_never_saw_the_later_rows():
    data = made_up()
    early = trained(replace(data, values=data.values[:1400], y=data.y[:1400]))
    later = trained(data).metadata.validation.later
    assert later.thresholds["block"].threshold == early.threshold
    assert same(later.roc_auc, roc_auc_score(data.y[1400:], early.log2_ratio(data.values[1400:])))


def test_a_file_sorted_by_class_gets_no_later_figures():
    data = made_up()
    order = np.argsort(data.y)
    validation = trained(
        replace(data, values=data.values[order], y=data.y[order])
    ).metadata.validation
    assert validation.later is None
    assert "too few rows" in validation.later_skipped


def test_thresholds_and_probability_hold_on_new_rows():
    model, new = trained(made_up(60_000, 600)), made_up(100_000, 1000, seed=1)
    scores = model.score(new.values)
    assert 0.0006 < np.mean(scores.log2_ratio[~new.y] >= model.threshold) < 0.0015
    assert 0.008 < np.mean(scores.log2_ratio[~new.y] >= model.review_threshold) < 0.012
    assert scores.probability.mean() == pytest.approx(0.01, rel=0.1)
    assert (np.diff(scores.probability[np.argsort(scores.log2_ratio)]) >= 0).all()
    assert model.metadata.validation.notes == ()


def test_the_real_fraud_rate_reweights_probability_and_precision():
    model, new = trained(made_up(10_000, 2000), fraud_rate=0.01), made_up(100_000, 1000, seed=1)
    scores = model.score(new.values)
    stated = model.metadata.validation.out_of_fold.thresholds["review"].precision
    assert scores.probability.mean() == pytest.approx(0.01, rel=0.15)
    assert new.y[scores.log2_ratio >= model.review_threshold].mean() == pytest.approx(
        stated, abs=0.07
    )


def test_held_out_rows_show_no_drift():
    data, held = sample(), np.arange(5000) % 3 == 0
    model = trained(replace(data, values=data.values[~held], y=data.y[~held]), shrinkage=0.99)
    columns = np.column_stack([data.values[held], model.log2_ratio(data.values[held])])
    assert model.reference.drift(columns).max() < 0.05


def test_features_that_say_nothing_give_the_fraud_rate():
    data = replace(made_up(), values=np.random.default_rng(9).normal(size=(2000, 4)))
    assert np.median(trained(data).score(data.values).probability) == pytest.approx(0.05, abs=0.01)


def test_too_few_rows_to_pin_a_threshold_is_said():
    (note,) = trained(made_up()).metadata.validation.notes
    assert "block threshold" in note
    assert "10,000" in note


def test_the_same_data_and_seed_give_the_same_version():
    versions = [trained(made_up(), seed=seed).version for seed in (0, 0, 1)]
    assert versions[0] == versions[1] != versions[2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (made_up(frauds=4), "too few rows to validate: 4 different frauds"),
        (replace(made_up(), values=np.zeros((2000, 4))), "every feature is constant"),
        (
            replace(made_up(), values=np.vstack([[0, 1e300, 0, 0], made_up().values[1:]])),
            "column 'b'",
        ),
    ],
)
def test_rows_that_cannot_make_a_model_are_refused(data, cause):
    with pytest.raises(FraudscoreError, match=cause):
        trained(data)


def test_reasons_are_the_shapley_values_against_the_mean_legitimate_row():
    data = made_up(d=2)
    model, row = trained(data, shrinkage=0.0), data.values[0]
    (a0, b0), (a, b) = data.values[~data.y].mean(axis=0), row
    none, only_a, only_b, both = model.log2_ratio([[a0, b0], [a, b0], [a0, b], [a, b]])
    base, contributions = model.explain(row[None])
    assert same(base, none)
    assert same(
        contributions[0], [(only_a - none + both - only_b) / 2, (only_b - none + both - only_a) / 2]
    )
