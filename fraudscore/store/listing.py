"""What a store reports of its versions, to the command and over HTTP."""

from typing import Self

from msgspec.structs import asdict, replace

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.conversion import missing_keys
from fraudscore.inputs.names import fold, listing
from fraudscore.model import Model
from fraudscore.records import Description, Record
from fraudscore.store.pointer import Event, Pointer, Trial


class Entry(Description, frozen=True):
    """One version of a store, as a listing or the receipt for a change describes it."""

    live: bool
    columns_changed: bool = False  # Whether this change gave a V2 tensor other columns.
    breaks: str | None = None  # Which requests this change makes fail.
    uncounted: str | None = None  # Which keys' history has missed payments, and what to do.
    share: float | None = None  # The share of payments that it decides, if it is on trial.
    notes: list[str] | None = None  # After a change over HTTP: the settings that override it.
    load_error: str | None = None  # After a change over HTTP: why that server has not followed it.

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(**asdict(model.describe()), live=False)

    def under(self, pointer: Pointer) -> Self:
        """This entry, marked as live or on trial if the pointer says so."""
        if self.version == pointer.live:
            features = list(pointer.order) or [column.name for column in self.inputs]
            return replace(self, live=True, features=features)
        if (trial := pointer.trial) and trial.version == self.version:
            return replace(self, share=trial.share, features=list(pointer.columns) or self.features)
        return self

    def following(self, before: Pointer, model: Model) -> Self:
        """This entry, with what changes for clients now that its model has replaced another."""
        obstacle = before.inputs and model.inputs.obstacle_after(before.inputs)
        breaks = obstacle and (
            f"Requests that worked with {before.live} may now fail, because {self.version} "
            + obstacle.partition("; train it")[0].replace("the live model", str(before.live))
        )
        changed = list(map(fold, self.features)) != list(map(fold, before.columns))
        return replace(self, columns_changed=changed, breaks=breaks)

    def starting_to_count(self, before: Pointer, model: Model) -> Self:
        """This entry, with a warning if its model reads keys that were not being counted."""
        if not before.inputs or (before.trial and before.trial.version == self.version):
            return self
        if not (keys := list(map("+".join, missing_keys(before.inputs, model.inputs)))):
            return self
        warning = (
            f"{before.live} kept no history of {listing(keys)}, so the payments that it decided "
            f"are missing from it. To add them, run `fraudscore history load {self.version} "
            "PAYMENTS --models STORE --database URL`."
        )
        return replace(self, uncounted=warning)


class DamagedEntry(Record, frozen=True):
    """A version whose artifact does not load."""

    version: str
    error: str
    live: bool

    def under(self, pointer: Pointer) -> Self:
        return replace(self, live=self.version == pointer.live)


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
