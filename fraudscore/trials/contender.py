"""A model that is set beside another, in a preview or a trial."""

from dataclasses import dataclass

import numpy as np

from fraudscore.answers import verdicts_of
from fraudscore.arrays import Floats, Ints, Seen
from fraudscore.errors import RowError
from fraudscore.model import Model

UNSCORED = -1  # In the place of a verdict.


@dataclass(frozen=True)
class Contender:
    """A model with the thresholds in force. It skips a payment that it cannot score."""

    model: Model
    threshold: float
    review_threshold: float

    def judge(self, values: Floats, seen: Seen | None) -> tuple[Floats, Ints]:
        """(n,) log2 ratios and verdicts, with NaN and UNSCORED for the skipped rows."""
        try:
            ratios = self.model.score_in_slices(values, seen)
        except RowError:
            ratios = self._scorable(values, seen)
        verdicts = verdicts_of(ratios, self.threshold, self.review_threshold)
        verdicts[np.isnan(ratios)] = UNSCORED
        return ratios, verdicts

    def _scorable(self, values: Floats, seen: Seen | None) -> Floats:
        ratios = np.full(len(values), np.nan)
        strict = [not column.accepts_blanks for column in self.model.inputs.columns]
        rows = np.flatnonzero(~np.isnan(values[:, strict]).any(axis=1))
        while len(rows):  # Blanks can be many, but a score that overflows is rare.
            try:
                saw = None if seen is None else seen[rows]
                ratios[rows] = self.model.score_in_slices(values[rows], saw)
                break
            except RowError as error:
                rows = np.delete(rows, error.row)
        return ratios
