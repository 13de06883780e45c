"""The Gaussian scorer: log2 N(x; fraud) - log2 N(x; legitimate)."""

from dataclasses import dataclass

import numpy as np

from fraudscore.arrays import Floats


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The ratio of two normal densities, on axes along which both covariances are diagonal.

    With z = (x - centre) @ axes, it is base + sum(quadratic * z**2 + linear * z). No density is
    ever formed, and no two large distances are subtracted, so far rows keep their precision.
    """

    centre: Floats  # (d,) the mean legitimate row
    axes: Floats  # (d, k); k < d where columns are constant or depend on each other
    quadratic: Floats  # (k,)
    linear: Floats  # (k,)
    base: Floats  # (1,) the score of `centre`

    def score(self, x: Floats) -> Floats:
        """(n, d) rows to (n,) log2 ratios, or to (n, m) if the terms have a column for m models."""
        z = (x - self.centre).dot(self.axes)
        scores: Floats = z.dot(self.linear)
        z *= z
        scores += z.dot(self.quadratic)
        scores += self.base
        return scores

    def explain(self, x: Floats) -> tuple[float, Floats]:
        """The base and (n, d) contributions: the exact Shapley values against `centre`."""
        offset = x - self.centre
        slope = (offset.dot(self.axes) * self.quadratic + self.linear).dot(self.axes.T)
        return float(self.base[0]), offset * slope

    def suspect(self, row: Floats) -> int:
        """The feature to blame for a score that overflows: the one furthest out, in its units."""
        reach = np.abs(row - self.centre) * np.abs(self.axes).max(axis=1)
        return int(np.argmax(reach))

    def is_sound(self, d: int) -> bool:
        k = self.linear.size
        shapes = [a.shape for a in (self.centre, self.axes, self.quadratic, self.linear, self.base)]
        return k > 0 and shapes == [(d,), (d, k), (k,), (k,), (1,)]
