"""Why a request is refused, in terms that know nothing of HTTP. None quotes a feature's value."""

from collections.abc import Sequence

from fraudscore.errors import FraudscoreError, RowError


class InvalidError(FraudscoreError):
    """A fault in a request, with the place where it is."""

    def __init__(
        self, location: Sequence[str | int], message: str, kind: str = "value_error"
    ) -> None:
        super().__init__(message)
        self.location, self.kind = list(location), kind

    @classmethod
    def of(cls, error: RowError) -> InvalidError:
        return cls(["body", error.feature], f"{error.feature} {error.problem}")

    def in_row(self, row: int) -> InvalidError:
        return InvalidError(["body", row, *self.location[1:]], f"row {row}: {self}", self.kind)


class TooLargeError(FraudscoreError):
    """A request that is past a stated limit."""


class NotFoundError(FraudscoreError):
    """A request for something that this service does not have."""


class NotReadyError(FraudscoreError):
    """A request that came before any model was loaded."""


class BusyError(FraudscoreError):
    """A request that there is no room for now. The same one may succeed in a second."""
