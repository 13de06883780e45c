"""What a preview or a trial finds, as typed records."""

from typing import Literal

from msgspec import Struct

from fraudscore.answers import Decision
from fraudscore.trials.paired import Paired


class Tally(Struct, frozen=True):
    """Some payments and their money, and the known frauds among them and theirs."""

    payments: int
    amount: float
    frauds: int
    fraud_amount: float


class Side(Struct, frozen=True):
    """What one model decides, at these thresholds."""

    version: str
    threshold: float
    review_threshold: float
    decisions: dict[Decision, Tally]
    decision_rates: dict[Decision, float | None]


class Change(Tally, frozen=True):
    """The payments that get one decision from the live model and another from the candidate."""

    live: Decision
    candidate: Decision


class ChangedPayment(Struct, frozen=True):
    """One payment whose decision would change."""

    id: str
    amount: float | None
    fraud: bool | None
    live: Decision
    candidate: Decision


class Preview(Struct, frozen=True):
    """What a version would have decided on recent logged payments, beside the live model."""

    payments: int  # Those that both models could score. Every figure is of these.
    left_out: int  # The others. The notes say why.
    since: str | None
    until: str | None
    live: Side
    candidate: Side
    changed: Tally
    changes: list[Change]
    gained: Tally  # Blocked by the candidate alone.
    lost: Tally  # Blocked by the live model alone.
    largest: list[ChangedPayment]  # By amount.
    notes: list[str]


class TrialReport(Struct, frozen=True):
    """A trial beside the live model, as `GET /monitor` gives it."""

    version: str
    live_version: str
    share: float
    since: str | None
    payments: int  # Those that both models scored. Every figure is of these.
    unscored: int  # Those that the trial could not score.
    agreement: float | None
    decisions: dict[Decision, dict[Decision, int]]  # By the live model's, and then the trial's.
    decision_rates: dict[Literal["live", "trial"], dict[Decision, float | None]]
    frauds: int
    open: int  # Payments that either model blocks, and whose truth is not known yet.
    precision: Paired
    recall: Paired
