"""The store's pointer: which version is live, and how it came to be."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

import msgspec

from fraudscore.errors import FraudscoreError

FORMAT = 1
VERSION_PATTERN = r"(?:gaussian|ensemble)-[0-9a-f]{12}"

Action = Literal["promote", "rollback"]
Version = Annotated[str, msgspec.Meta(pattern=rf"\A{VERSION_PATTERN}\Z")]


class Event(msgspec.Struct, frozen=True):
    version: Version
    action: Action
    time: str | None  # None for the pretrained model that a store starts with.


class _Format(msgspec.Struct, frozen=True):
    format: int


class Pointer(_Format, frozen=True):
    live: Version | None
    history: tuple[Event, ...]
    features: tuple[str, ...] = ()  # The live version's, known even if its artifact is lost.

    @classmethod
    def starting_with(cls, version: str | None) -> Self:
        return cls(FORMAT, version, (Event(version, "promote", None),) if version else ())

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            if (found := msgspec.json.decode(data, type=_Format).format) != FORMAT:
                raise FraudscoreError(f"has format {found}, and this release reads {FORMAT}")
            pointer = msgspec.json.decode(data, type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise FraudscoreError(f"is damaged ({error})") from None
        if pointer.live != next(iter(pointer.trail()), None):
            raise FraudscoreError("is damaged (the live version is not where its history ends)")
        return pointer

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    def after(self, action: Action, version: str, features: tuple[str, ...]) -> "Pointer":
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        return Pointer(FORMAT, version, (*self.history, Event(version, action, now)), features)

    def trail(self) -> list[str]:
        """The live version, then each one that a further rollback would reach."""
        stack: list[str] = []
        for event in self.history:
            if event.action == "rollback":
                del stack[-2:]
            stack.append(event.version)
        return stack[::-1]
