"""The plots of the HTML report."""

import re

import numpy as np
import pytest
from matplotlib.figure import Figure

from tests.support import made_up, trained
from training.evaluation import report
from training.evaluation.ranking import Ranking


@pytest.mark.parametrize("ends", [(-5.3, 4.1), (-8.0, 60.0), (-300.0, 90_000.0)])
def test_the_histograms_axis_is_marked_with_round_numbers(ends):
    scores = np.linspace(*ends, 100)
    axes = Figure().subplots()
    report._distribution(axes, [(trained(made_up()), Ranking.of(scores, scores > 0, None))])
    marks = [label.get_text() for label in axes.get_xticklabels()]
    assert len(marks) >= 3
    assert all(re.fullmatch(r"[-\N{MINUS SIGN}]?\d{1,2}0*", mark) for mark in marks), marks
