"""The store's pointer: which version is live, which is on trial, and how that came to be."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

import msgspec

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.description import Inputs
from fraudscore.model import Model

FORMAT = 2
VERSION_PATTERN = r"(?:gaussian|ensemble)-[0-9a-f]{12}"

Action = Literal["promote", "rollback", "trial", "stop"]
Version = Annotated[str, msgspec.Meta(pattern=rf"\A{VERSION_PATTERN}\Z")]


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """One change of the live version, or of the trial."""

    version: Version
    action: Action
    time: str | None  # None for the pretrained model that a store starts with.
    order: tuple[str, ...] = ()  # The columns of a tensor, where they are not the model's own.
    share: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None  # Of a trial.


class Trial(msgspec.Struct, frozen=True):
    """A version that scores every payment beside the live one, and decides `share` of them."""

    version: str
    share: float


class Pointer(msgspec.Struct, frozen=True):
    """The contents of `live.json`."""

    format: int
    live: Version | None
    history: tuple[Event, ...]
    inputs: Inputs | None = None  # The live version's, known even if its artifact is lost.

    @classmethod
    def starting_with(cls, version: str | None) -> Self:
        return cls(FORMAT, version, (Event(version, "promote", None),) if version else ())

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """An older format is brought up to date in memory, and on disk at its next change."""
        try:
            stored = msgspec.json.decode(data, type=dict)
            if stored.get("format") == 1 and stored.get("features"):
                # It does not say whether blanks were accepted, so they may have been.
                names = msgspec.convert(stored["features"], list[str])
                stored["inputs"] = Inputs.numbers(names, [0.0] * len(names))
            is_known = 1 <= (found := msgspec.convert(stored.get("format"), int)) <= FORMAT
            pointer = msgspec.convert(stored, cls) if is_known else None
        except (ValueError, RecursionError) as error:
            raise FraudscoreError(f"is damaged ({error})") from None
        if pointer is None:
            raise FraudscoreError(f"has format {found}, and this release reads up to {FORMAT}")
        if pointer.live != next((event.version for event in pointer.trail()), None):
            raise FraudscoreError("is damaged (the live version is not where its history ends)")
        return pointer

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    def after(self, action: Literal["promote", "rollback"], model: Model) -> Pointer:
        event = Event(model.version, action, _now(), model.order)
        return Pointer(FORMAT, model.version, (*self.history, event), model.inputs)

    def with_trial(self, trial: Trial | None) -> Pointer:
        if trial and trial != self.trial:
            event = Event(trial.version, "trial", _now(), share=trial.share)
        elif self.trial and not trial:
            event = Event(self.trial.version, "stop", _now())
        else:
            return self
        return Pointer(FORMAT, self.live, (*self.history, event), self.inputs)

    @property
    def trial(self) -> Trial | None:
        """A trial lasts until the next event, whatever that is."""
        if self.history and (last := self.history[-1]).action == "trial":
            return Trial(last.version, last.share or 0.0)
        return None

    @property
    def order(self) -> tuple[str, ...]:
        return next((event.order for event in self.trail()), ())

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the tensor that clients send now, where the pointer knows them."""
        return self.order or (self.inputs.names if self.inputs else ())

    def trail(self) -> list[Event]:
        """The event that made the live version live, then each that a rollback would return to."""
        stack: list[Event] = []
        for event in self.history:
            if event.action == "rollback":
                del stack[-2:]
            if event.action in ("promote", "rollback"):
                stack.append(event)
        return stack[::-1]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
