"""How names are matched, and the names that have a meaning of their own."""

from collections.abc import Iterable, Sequence

from fraudscore.errors import FraudscoreError

CARD_FEATURES = tuple(f"V{i}" for i in range(1, 29))
MAX_ID_LENGTH = 256
SETTLED_DAYS = 120.0  # Card schemes allow about this long for a chargeback.
PREVIEWED, MAX_PREVIEWED = 100_000, 500_000  # The newest decisions that a preview reads.
AMOUNT = "Amount"  # Logged and counted in money figures, whether or not the model reads it.
# Columns that `fraudscore export` adds, and that the other commands understand.
REPORTED, ESTIMATED, LEFT_OUT = "fraud_reported", "estimated_probability", "blocked_left_out"
RESERVED = frozenset({"id", "threshold"})  # Keys of a request that cannot be a model's inputs.


def fold(name: str) -> str:
    """The form in which two names are compared: no padding, no letter case."""
    return name.strip().casefold()


def has(names: Iterable[str], name: str) -> bool:
    return fold(name) in map(fold, names)


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names for a message, quoted so that a line break in one cannot start a log line."""
    quoted = [repr(name[:40]) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def positions(wanted: Sequence[str], columns: Sequence[str]) -> list[int]:
    """Where each wanted name stands among `columns`."""
    found: dict[str, list[int]] = {}
    for position, column in enumerate(columns):
        found.setdefault(fold(column), []).append(position)
    if missing := [name for name in wanted if fold(name) not in found]:
        raise FraudscoreError(f"missing column {listing(missing)}; found {listing(columns)}")
    if repeated := [name for name in wanted if len(found[fold(name)]) > 1]:
        raise FraudscoreError(f"duplicate column {listing(repeated)}; keep one of each")
    return [found[fold(name)][0] for name in wanted]


def is_id(text: str) -> bool:
    """Whether the log can keep this id. PostgreSQL stores no NUL, and limits an index's keys."""
    return len(text) <= MAX_ID_LENGTH and "\0" not in text
