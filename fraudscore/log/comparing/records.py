"""What a preview finds, as typed records."""

from msgspec import Struct

from fraudscore.answers import Decision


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
