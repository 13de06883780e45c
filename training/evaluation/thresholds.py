"""Choosing thresholds: by a false-positive rate, or by what mistakes cost."""

import numpy as np

from fraudscore.arrays import Flags, Floats
from fraudscore.records import Costs
from training.evaluation.ranking import Ranking

LEEWAY = 1.25  # The shipped model may flag this many times the rate before its threshold is moved.


def by_rate(validated: Ranking, shipped: Ranking, fpr: float) -> float:
    """The lowest threshold that meets the rate in validation, if it holds for the shipped model.

    Where scores tie, a whole group of payments can lie under the threshold for the folds' models
    and over it for the one that ships. The threshold then goes halfway to that model's next score.
    """
    threshold = validated.threshold(fpr)
    if shipped.at(threshold).false_positive_rate <= LEEWAY * fpr:
        return threshold
    lowest = shipped.threshold(fpr)
    above = [
        s[i] for s in (shipped.fraud, shipped.legitimate) if (i := s.searchsorted(lowest)) < len(s)
    ]
    return (lowest + float(min(above, default=lowest))) / 2


def losses(costs: Costs, y: Flags, amount: Floats, weight: float) -> Floats:
    """(n,) what it costs to get each row wrong. A legitimate row stands for `weight` real ones."""
    size = np.abs(np.nan_to_num(amount))
    (missed_fee, missed_share), (decline_fee, decline_share) = costs.missed, costs.decline
    return np.where(
        y, missed_fee + missed_share * size, weight * (decline_fee + decline_share * size)
    )


def by_cost(scores: Floats, y: Flags, loss: Floats) -> float:
    """The threshold at which the rows cost least. It lies halfway between two of their scores."""
    distinct, group = np.unique(scores, return_inverse=True)
    # What is saved by blocking from each score up, and last by blocking nothing.
    saved = np.append(np.bincount(group, np.where(y, loss, -loss))[::-1].cumsum()[::-1], 0)
    bounds = np.concatenate([distinct[:1] - 1, distinct, distinct[-1:] + 1])
    best = len(saved) - 1 - int(saved[::-1].argmax())
    return float(bounds[best] + bounds[best + 1]) / 2
