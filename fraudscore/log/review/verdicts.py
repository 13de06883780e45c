"""How a payment's outcome changes when it is reported, labelled, or has its label taken back.

A label is an outcome that an analyst gave in the console. It remembers what it covered, so that it
can be undone. A report from anywhere else, such as a chargeback, is final even where it agrees.
"""

from typing import Any, NamedTuple

from fraudscore.errors import RefusedError
from fraudscore.log.schema import FRAUD, LEGITIMATE, UNKNOWN

_CODES = {True: FRAUD, False: LEGITIMATE, None: UNKNOWN}


class Verdict(NamedTuple):
    """An outcome as an analyst sees it."""

    fraud: bool | None
    labelled: bool


class Outcome(NamedTuple):
    """The columns of `payments` that hold an outcome."""

    outcome: int = UNKNOWN
    reported: int | None = None
    outcome_before: int | None = None
    reported_before: int | None = None

    @classmethod
    def of(cls, row: Any) -> "Outcome":
        return cls(row.outcome, row.reported, row.outcome_before, row.reported_before)

    @property
    def verdict(self) -> Verdict:
        fraud = None if self.outcome == UNKNOWN else self.outcome == FRAUD
        return Verdict(fraud, self.outcome_before is not None)

    def told(self, fraud: bool | None, now: int) -> "Outcome":
        """A repeat keeps the first time, which is when the outcome became known."""
        return Outcome(_CODES[fraud], self.reported if _CODES[fraud] == self.outcome else now)

    def labelled(self, fraud: bool | None, now: int, seen: Verdict) -> "Outcome":
        """None takes the label back. What is already so is not refused, so a retry is harmless."""
        if _CODES[fraud] == self.outcome:
            return self
        if seen != self.verdict:
            raise RefusedError("the payment's outcome has changed since it was shown")
        covered = self
        if self.outcome_before is not None:
            covered = Outcome(self.outcome_before, self.reported_before)
        if fraud is None:
            return covered
        return Outcome(_CODES[fraud], now, covered.outcome, covered.reported)
