"""The answers to payments that both the live model and a trial have scored."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET

from fraudscore.answers import Answers
from fraudscore.arrays import Floats, Ints
from fraudscore.model import Model

_PER_MODEL = ("threshold", "gaussian_log2_ratio", "base", "history")


class Opinion(NamedTuple):
    """What the trial's model makes of n payments, whichever model decides them."""

    model: Model
    log2_ratio: Floats  # (n,) NaN where it cannot score
    verdicts: Ints  # (n,) UNSCORED there


@dataclass(slots=True, kw_only=True)
class TrialAnswers(Answers):
    """Each field of `Answer` is from the model that decided the payment.

    The other attributes, such as `model` and `values`, are the live model's.
    """

    live: Answers
    opinion: Opinion
    rows: list[int]  # Those that the trial decided.
    decided: Answers | None  # Its answers to them.

    @classmethod
    def of(
        cls, live: Answers, opinion: Opinion, rows: list[int], decided: Answers | None
    ) -> TrialAnswers:
        fields = (getattr(live, name) for name in Answers.__dataclass_fields__)
        answers = cls(*fields, live=live, opinion=opinion, rows=rows, decided=decided)
        if decided:
            for name in ("log2_ratio", "probability", "verdicts"):
                setattr(answers, name, column := getattr(live, name).copy())
                column[rows] = getattr(decided, name)
            for name in _PER_MODEL:
                setattr(answers, name, answers._merged(name))
        return answers

    @property
    def model_version(self) -> Any:
        return self._merged("model_version")

    @property
    def imputed(self) -> Any:
        return self._merged("imputed")

    @property
    def reasons(self) -> Any:
        return self._merged("reasons")

    def _merged(self, name: str) -> Any:
        """The live model's column, with the trial's cells in its rows."""
        ours = getattr(self.live, name)
        if self.decided is None or ((theirs := getattr(self.decided, name)) is ours is UNSET):
            return ours
        cells = _cells(ours, len(self.values))
        for row, cell in zip(self.rows, _cells(theirs, len(self.rows)), strict=True):
            cells[row] = cell
        return cells


def _cells(column: Any, n: int) -> list[Any]:
    if isinstance(column, np.ndarray):
        column = column.tolist()
    return column.copy() if isinstance(column, list) else [column] * n
