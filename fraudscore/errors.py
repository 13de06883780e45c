"""Errors that are the user's to mend. Their messages are shown as they are, without a traceback."""


class FraudscoreError(ValueError):
    """Bad input, a bad setting or a damaged file."""


class ArtifactError(FraudscoreError):
    """Bytes that are not a whole artifact that this release can read."""


class UnknownVersionError(FraudscoreError):
    """A version that the store does not hold."""


class RefusedError(FraudscoreError):
    """A change that the store's present state does not allow."""


class DatabaseError(FraudscoreError):
    """A decision log that cannot be read or written just now."""


class RowError(FraudscoreError):
    """A value that cannot be scored. `row` counts from 0. The value itself is never quoted."""

    def __init__(self, row: int, feature: str, problem: str) -> None:
        super().__init__(row, feature, problem)
        self.row, self.feature, self.problem = row, feature, problem

    def __str__(self) -> str:
        return f"row {self.row}: {self.feature} {self.problem}"

    def after(self, rows: int) -> RowError:
        """The same fault, for a slice that has this many rows before it."""
        return RowError(rows + self.row, self.feature, self.problem)
