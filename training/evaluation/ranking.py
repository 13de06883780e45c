"""Measures of how scores separate frauds from legitimate rows. Ties always count together."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.drift import level_counts
from fraudscore.records import Areas, Figures, OperatingPoint


@dataclass(frozen=True, eq=False)
class Ranking:
    """The sorted scores of each class, from which every figure and threshold follows."""

    fraud: Floats  # ascending
    legitimate: Floats  # ascending
    weight: float  # How many real legitimate rows each one here stands for.

    @classmethod
    def of(cls, scores: Floats, y: Flags, fraud_rate: float | None = None) -> Self:
        fraud, legitimate = np.sort(scores[y]), np.sort(scores[~y])
        weight = len(fraud) / len(legitimate) * (1 / fraud_rate - 1) if fraud_rate else 1.0
        return cls(fraud, legitimate, weight)

    @cached_property
    def steps(self) -> Floats:
        """The distinct scores of frauds: the only places where recall changes."""
        return np.unique(self.fraud)

    def levels(self, scores: Floats) -> Ints:
        """Level 2i + 1 is a score equal to step i; level 2i lies between it and the one below."""
        below = self.steps.searchsorted(scores)
        levels: Ints = 2 * below + (self.steps.take(below, mode="clip") == scores)
        return levels

    @cached_property
    def areas(self) -> Areas:
        fraud, legitimate = (level_counts(s, self.steps) for s in (self.fraud, self.legitimate))
        return Areas(*areas(fraud, legitimate, self.weight))

    def threshold(self, fpr: float) -> float:
        """The lowest threshold that flags at most this share of the legitimate rows."""
        allowed = min(math.floor(fpr * len(self.legitimate) + 1e-9), len(self.legitimate) - 1)
        highest_passed = float(self.legitimate[-1 - allowed])
        # The last bits of a score vary, so the threshold clears this one by more than they do.
        return highest_passed + 2e-9 * max(1.0, abs(highest_passed))

    def at(self, threshold: float) -> OperatingPoint:
        missed = int(self.fraud.searchsorted(threshold))
        passed = int(self.legitimate.searchsorted(threshold))
        caught, false_alarms = len(self.fraud) - missed, len(self.legitimate) - passed
        flagged = caught + self.weight * false_alarms
        rates = caught / len(self.fraud), caught / flagged if flagged else None
        counts = caught, missed, false_alarms, passed
        return OperatingPoint(threshold, *counts, *rates, false_alarms / len(self.legitimate))

    def figures(self, thresholds: dict[Literal["block", "review", "zero"], float]) -> Figures:
        points = {name: self.at(threshold) for name, threshold in thresholds.items()}
        rows = len(self.fraud) + len(self.legitimate)
        return Figures(
            self.areas.average_precision, self.areas.roc_auc, rows, len(self.fraud), points
        )

    def precision_bounds(self, unknown: int) -> tuple[float, float]:
        """The least and the most average precision with this many more rows, whatever they are."""
        counts = [level_counts(s, self.steps) for s in (self.fraud, self.legitimate)]

        def with_more(frauds_below: float, frauds_above: float, legitimate_above: float) -> float:
            fraud = np.concatenate([[frauds_below], counts[0], [frauds_above]])
            return areas(fraud, np.concatenate([[0], counts[1], [legitimate_above]]), self.weight)[
                0
            ]

        worst = (with_more(n, 0, unknown - n) for n in np.linspace(0, unknown, 21).round())
        return min(worst), with_more(0, unknown, 0)

    def curve(self) -> tuple[tuple[float, float, float], ...]:
        """Thresholds across the range of scores, with their false-positive rate and recall."""
        thresholds = {self.threshold(fpr) for fpr in np.geomspace(1e-4, 0.9, 24).tolist()}
        thresholds |= {*np.quantile(self.fraud, [0.25, 0.5, 0.7, 0.85, 0.95, 1]).tolist()}
        points = (self.at(float(f"{threshold:.6g}")) for threshold in sorted(thresholds))
        return tuple(
            (p.threshold, round(p.false_positive_rate, 7), round(p.recall, 4)) for p in points
        )

    def merit(self) -> float:
        """What validation maximises: average precision, plus twice a measure of the tail.

        Average precision sees only the top of the ranking, and alone it picks models that need
        many times the false alarms to reach a high recall. The tail's measure is the mean recall
        over false-positive rates from 0.001 to 1, evenly spaced on a log scale.
        """
        alarms = 1 - self.legitimate.searchsorted(self.fraud) / len(self.legitimate)
        return self.areas.average_precision + 2 * float(
            np.mean(-np.log10(np.maximum(alarms, 0.001)) / 3)
        )


def areas(fraud: Ints | Floats, legitimate: Ints | Floats, weight: float) -> tuple[float, float]:
    """Average precision and ROC AUC from the number of rows of each class at each level."""
    fraud, legitimate = fraud[::-1], legitimate[::-1]
    caught, alarms = fraud.cumsum(), legitimate.cumsum()
    precision = caught / np.maximum(caught + weight * alarms, 1e-300)
    outranked = (alarms - legitimate / 2) / alarms[-1]
    return float(fraud @ precision / caught[-1]), float(1 - fraud @ outranked / caught[-1])
