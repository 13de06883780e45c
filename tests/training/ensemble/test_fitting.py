from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from fraudscore import FraudscoreError
from fraudscore.cli.commands.train import METHODS as METHOD_NAMES
from tests.support import made_up, same, table, trained
from training import pipeline
from training.ensemble import noise_filter
from training.ensemble.methods import METHODS
from training.evaluation.ranking import Ranking
from training.options import Options

pytestmark = pytest.mark.slow


@pytest.fixture(params=METHOD_NAMES)
def method(request):
    if request.param == "guided":
        request.getfixturevalue("lightgbm")
    return request.param


def margin(method, estimator, x):
    if method == "guided":
        return estimator.predict(x, raw_score=True)
    if method == "underbagging":
        return estimator.predict_proba(x)[:, 1]
    return estimator.decision_function(x)


def test_the_command_offers_every_method():
    assert tuple(METHODS) == METHOD_NAMES


def test_flat_trees_equal_the_training_library_on_and_beside_every_split(method):
    data = made_up(frauds=500)
    x = np.column_stack([data.values[:, :2], data.values[:, 2:].round()])
    estimator = METHODS[method].learn(x, data.y, None, 0)
    trees = METHODS[method].convert(estimator)
    splits = np.flatnonzero(trees.feature >= 0)
    at = trees.threshold[splits]
    rows = [x]
    for value in (at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf), at.astype(np.float32)):
        for seed in range(3):
            rows.append(x[np.random.default_rng(seed).choice(len(x), len(at))])
            rows[-1][np.arange(len(at)), trees.feature[splits]] = value
    rows = np.vstack(rows)
    assert trees.is_sound(4)
    assert same(trees.score(rows), margin(method, estimator, rows))


@pytest.mark.slow
def test_each_method_learns_a_calibrated_ratio_with_reasons_that_add_up(method):
    model, new = trained(made_up(1500, 150), method=method, knn=5), made_up(20_000, 2000, seed=1)
    scores = model.score(new.values)
    base, contributions = model.explain(new.values)
    assert model.version.startswith("ensemble-")
    assert roc_auc_score(new.y, scores.log2_ratio) > 0.93
    assert scores.probability.mean() == pytest.approx(0.1, rel=0.3)
    assert same(
        scores.probability, 1 / (1 + 9 * 2**-scores.log2_ratio)
    )  # Bayes, at odds of 1 to 9.
    assert same(base + contributions.sum(axis=1), scores.log2_ratio)


def test_tiny_and_huge_units_are_learnt_alike():
    data, unit = made_up(), 2.0 ** np.array([-60, 200, -30, 0])
    plain, scaled = (
        trained(replace(data, values=x), method="undersampling", knn="off")
        for x in (data.values, data.values * unit)
    )
    assert same(scaled.log2_ratio(data.values * unit), plain.log2_ratio(data.values))


def test_the_order_of_the_columns_changes_no_score(lightgbm):
    data = made_up(400, 60)
    turned = table(data.inputs.names[::-1], data.values[:, ::-1].copy(), data.y)
    plain, other = (trained(d, method="guided", knn="off") for d in (data, turned))
    assert same(other.log2_ratio(turned.values), plain.log2_ratio(data.values))


def test_rows_too_few_for_any_split_still_give_a_model(lightgbm):
    data = made_up(30, 8)
    assert np.isfinite(trained(data, method="guided").log2_ratio(data.values)).all()


def test_the_filter_finds_the_exact_neighbours_in_standardised_units():
    data = made_up(600, 120)
    x = data.values * [1, 1e6, 1e-6, 1]
    z, y = (x[:400] - x[:400].mean(axis=0)) / x[:400].std(axis=0), data.y[:400]
    distances = cdist(z, z) + np.diag(np.full(400, np.inf))
    alike = y[np.argsort(distances)[:, :5]].sum(axis=1)
    verdict = noise_filter.examine(x[:400], y, 5)
    assert verdict.is_noise.tolist() == (alike[y] == 0).tolist()
    assert verdict.is_noise.any()
    assert verdict.safe == np.sum(y & (alike == 5))
    assert verdict.borderline == np.sum(y & (alike > 0) & (alike < 5))


def test_a_fraud_among_legitimate_copies_is_not_its_own_neighbour():
    x, y = np.vstack([np.zeros((20, 2)), np.ones((5, 2))]), np.arange(25) == 11
    assert noise_filter.examine(x, y, 3).is_noise.tolist() == [True]


@pytest.mark.slow
def test_auto_keeps_the_filter_exactly_when_it_validates_better():
    def merit(data, knn):
        result = pipeline.fit(data, np.arange(2000), Options("undersampling", knn), lambda _: None)
        return Ranking.of(result.out_of_fold, data.y).merit()

    helped = set()
    for seed in range(5):
        data = made_up(seed=seed)
        data = replace(data, y=data.y | (np.random.default_rng(seed + 9).random(2000) < 0.03))
        auto, forced, off = (merit(data, knn) for knn in ("auto", 5, "off"))
        assert auto == max(forced, off)
        helped.add(forced > off)
    assert helped == {True, False}


def test_a_filter_that_leaves_too_few_frauds_stops_when_forced_and_is_skipped_on_auto():
    data = replace(made_up(3000, 12), values=np.random.default_rng(2).normal(size=(3000, 4)))
    with pytest.raises(FraudscoreError, match=r"too few frauds.*--knn off"):
        trained(data, method="undersampling", knn=5)
    report = trained(data, method="undersampling").metadata.method.filter
    assert not report.used
    assert "too few frauds" in report.skipped
