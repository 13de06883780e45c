"""What a store reports of its versions, to the command and over HTTP."""

from typing import Any, Self

from msgspec.structs import asdict

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import listing
from fraudscore.model import Model
from fraudscore.records import Description, Record
from fraudscore.store.pointer import Event, Trial


class Entry(Description, frozen=True):
    """One version of a store, as a listing or the receipt for a change describes it."""

    live: bool
    columns_changed: bool = False  # By this change: a V2 tensor no longer means what it did.
    breaks: str | None = None  # Which requests this change makes fail.
    share: float | None = None  # Of payments that it decides, if it is on trial.
    notes: list[str] | None = None  # After a change over HTTP: the settings that override it.

    @classmethod
    def of(cls, model: Model, *, live: bool, **state: Any) -> Self:
        return cls(**asdict(model.describe()), live=live, **state)


class DamagedEntry(Record, frozen=True):
    """A version whose artifact does not load."""

    version: str
    error: str
    live: bool


class Overview(Record, frozen=True):
    """Every version of a store and its history. `error` says what is wrong with the pointer."""

    live: str | None
    versions: list[Entry | DamagedEntry]
    history: tuple[Event, ...]
    error: str | None
    trial: Trial | None
    rollback_to: str | None

    def entry(self, version: str | None) -> Entry:
        """The entry of a version, or of the live one."""
        if (version := version or self.live) is None:
            raise FraudscoreError(self.error or "the store has no live model")
        for entry in self.versions:
            if entry.version == version:
                if isinstance(entry, DamagedEntry):
                    raise FraudscoreError(entry.error)
                return entry
        raise FraudscoreError(f"the store has no version {listing([version])}")
