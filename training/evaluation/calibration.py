"""Fitting probabilities to out-of-fold scores (Platt, 1999)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fraudscore.arrays import Floats
from fraudscore.scorers.calibration import Calibration
from training.evaluation.ranking import Ranking

WIDTHS = (1.0, 4.0, 16.0, 64.0)


class _Line(NamedTuple):
    loss: float
    slope: float
    intercept: float  # With the prior removed: the line is the natural log of a likelihood ratio.


def log_odds(rate: float) -> float:
    return math.log(rate / (1 - rate))


def compressed(ranking: Ranking, fraud_rate: float) -> Calibration:
    """For Gaussian scores, which reach thousands of bits and must be compressed first."""
    line, width = min((_fit(ranking, width), width) for width in WIDTHS)
    return Calibration(line.slope, line.intercept + log_odds(fraud_rate), width)


def affine(ranking: Ranking) -> Floats:
    """The slope and offset that turn an ensemble's raw score into a log2 ratio."""
    line = _fit(ranking, None)
    return np.array([line.slope / math.log(2), line.intercept / math.log(2)])


def bayes(fraud_rate: float) -> Calibration:
    """For a log2 ratio that is already calibrated."""
    return Calibration(math.log(2), log_odds(fraud_rate))


def _fit(ranking: Ranking, width: float | None) -> _Line:
    """Logistic regression on the scores, with the slope kept above zero."""
    frauds, legitimate = len(ranking.fraud), len(ranking.legitimate)
    # The lower legitimate scores, which are many and alike, go in as 2,000 weighted groups.
    bulk = max(legitimate - 4000, 0)
    starts = np.unique(np.append(np.linspace(0, bulk, 2000).astype(int), range(bulk, legitimate)))
    sizes = np.diff(starts, append=legitimate)
    scores = np.concatenate([ranking.fraud, ranking.legitimate[starts + sizes // 2]])
    weight = np.concatenate([np.ones(frauds), sizes])
    # Platt's softened targets keep the slope finite when the classes do not overlap.
    target = np.repeat([(frauds + 1) / (frauds + 2), 1 / (legitimate + 2)], [frauds, len(sizes)])

    z = scores if width is None else np.arcsinh(scores / width)
    centre, spread = float(z.mean()), float(z.std()) or 1.0
    design = np.column_stack([(z - centre) / spread, np.ones(len(z))])

    def loss(line: Floats) -> tuple[float, Floats]:
        margin = design @ line
        gradient = design.T @ (weight * (expit(margin) - target))
        return float(weight @ (np.logaddexp(0, margin) - target * margin)), gradient

    # Scores that say nothing leave the slope at its floor, and the probability at the fraud rate.
    prior, bounds = math.log(frauds / legitimate), [(1e-3, None), (None, None)]
    best = minimize(loss, [1e-3, prior], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-15)
    slope = float(best.x[0]) / spread
    return _Line(float(best.fun), slope, float(best.x[1]) - slope * centre - prior)
