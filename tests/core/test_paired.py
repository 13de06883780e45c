"""The paired interval, against populations whose true difference is known."""

import numpy as np
import pytest

from fraudscore.trials.paired import precision_and_recall

# Shares of payments, by whether the live model blocks and whether the trial does.
FRAUDS = np.array([[20, 12], [4, 64]]) / 10_000
LEGITIMATE = np.array([[9860, 6], [14, 20]]) / 10_000
TRUE = (76 / 102 - 68 / 102, 76 / 100 - 68 / 100)
NONE = np.zeros((2, 2))


def test_the_figures_are_those_of_each_models_blocks():
    precision, recall = precision_and_recall(FRAUDS * 10_000, LEGITIMATE * 10_000, NONE)
    assert (precision.live, precision.trial) == pytest.approx((68 / 102, 76 / 102))
    assert (recall.live, recall.trial, recall.difference) == pytest.approx((0.68, 0.76, 0.08))
    # McNemar's standard error is 0.039, where two separate samples would have 0.063.
    assert recall.interval.high - recall.interval.low == pytest.approx(2 * 1.96 * 0.039, rel=0.1)


@pytest.mark.slow
def test_the_interval_holds_the_true_difference_95_times_in_100():
    random, held = np.random.default_rng(0), []
    for _ in range(200):
        counts = random.multinomial(10_000, np.ravel([FRAUDS, LEGITIMATE])).reshape(2, 2, 2)
        found = zip(precision_and_recall(*counts, NONE), TRUE, strict=True)
        held.append([p.interval_so_far.low <= true <= p.interval_so_far.high for p, true in found])
    assert np.mean(held, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)


def test_blocks_without_an_outcome_do_not_make_the_trial_look_better():
    """A blocked payment brings no chargeback, so only the live model's misses are reported."""
    frauds, open_ = np.array([[30, 20], [0, 0]]), np.array([[0, 0], [40, 60]])
    for paired in precision_and_recall(frauds, np.array([[9000, 5], [0, 0]]), open_):
        assert paired.interval.low < 0 < paired.interval_so_far.low < paired.difference


def test_without_blocks_or_frauds_there_is_no_figure():
    for paired in precision_and_recall(NONE, np.array([[9, 0], [0, 0]]), NONE):
        assert (paired.live, paired.trial, paired.interval) == (None, None, None)
