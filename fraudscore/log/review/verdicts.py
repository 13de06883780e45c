"""How a payment's outcome changes when it is reported, labelled, or has its label taken back.

A label is an outcome that an analyst gave in the console. It remembers what it covered, so that it
can be undone. A report from anywhere else, such as a chargeback, is final even where it agrees.

Labels can lie over one another, and each says the opposite of the one beneath. So it is enough to
count them: `outcome_before` is the outcome under them all, plus `_LAYER` for each covered label.
"""

from typing import Any, NamedTuple

from fraudscore.errors import RefusedError
from fraudscore.log.schema import FRAUD, LEGITIMATE, OUTCOMES, UNKNOWN

_CODES = {True: FRAUD, False: LEGITIMATE, None: UNKNOWN}
_LAYER = len(OUTCOMES)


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
    def of(cls, row: Any) -> Outcome:
        return cls(row.outcome, row.reported, row.outcome_before, row.reported_before)

    @property
    def verdict(self) -> Verdict:
        fraud = None if self.outcome == UNKNOWN else self.outcome == FRAUD
        return Verdict(fraud, self.outcome_before is not None)

    def told(self, fraud: bool | None, now: int) -> Outcome:
        """The outcome after a report. A repeat keeps the time at which it first became known."""
        return Outcome(_CODES[fraud], self.reported if _CODES[fraud] == self.outcome else now)

    def labelled(self, fraud: bool | None, now: int, seen: Verdict) -> Outcome:
        """The outcome after a label, or after an undo if `fraud` is None.

        A label that changes nothing is never refused, so a retry is harmless.
        """
        if _CODES[fraud] == self.outcome:
            return self
        if seen != self.verdict:
            raise RefusedError("the payment's outcome has changed since it was shown")
        before = self.outcome_before
        if before is None:
            if fraud is None:
                return self
            return Outcome(_CODES[fraud], now, self.outcome, self.reported)
        if fraud is not None:
            return Outcome(_CODES[fraud], now, before + _LAYER, self.reported_before)
        if before in OUTCOMES:
            return Outcome(before, self.reported_before)
        return Outcome(_CODES[self.outcome != FRAUD], now, before - _LAYER, self.reported_before)
