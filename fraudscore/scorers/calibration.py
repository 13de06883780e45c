"""The curve that turns a log2 ratio into a probability of fraud."""

from typing import Annotated

import msgspec
import numpy as np

from fraudscore.arrays import Floats


class Calibration(msgspec.Struct, frozen=True):
    """A logistic curve over scores.

    The log-odds of fraud are slope * asinh(score / width) + intercept. With no width, they are
    linear in the score.
    """

    slope: Annotated[float, msgspec.Meta(gt=0)]
    intercept: float
    width: Annotated[float, msgspec.Meta(gt=0)] | None = None

    def probability(self, scores: Floats) -> Floats:
        compressed = scores if self.width is None else np.arcsinh(scores / self.width)
        return np.reciprocal(np.exp(compressed * -self.slope - self.intercept) + 1.0)
