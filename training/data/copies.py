"""Telling copies of a row from different payments whose values happen to be equal."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudscore.arrays import Flags, Floats, Ints

CHANCE = 1e-3  # A row is distinctive if fewer equal rows than this are expected by chance.
FINGERPRINTS = 512
_SAMPLE = 4000


def hashes(values: Floats) -> NDArray[np.uint64]:
    """(n,) a 64-bit hash of each row. A collision would only keep two rows in one fold."""
    multipliers = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64)
    result = np.empty(len(values), np.uint64)
    for start in range(0, len(values), 4096):
        bits = (values[start : start + 4096] + 0.0).view(np.uint64)  # It makes -0.0 into 0.0.
        bits ^= bits >> np.uint64(31)  # Whole numbers differ only in their high bits.
        result[start : start + 4096] = bits @ (multipliers * 2 + 1)
    return result


def first_copies(values: Floats) -> Ints:
    """(n,) for each row, the first row of which it is a copy, or else itself."""
    own, hashed = np.arange(len(values)), hashes(values)
    first, ordered = own.copy(), np.sort(hashed)
    if len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
        rows = np.flatnonzero(shared.take(shared.searchsorted(hashed), mode="clip") == hashed)
        _, earliest, alike = np.unique(hashed[rows], return_index=True, return_inverse=True)
        first[rows] = rows[earliest[alike]]
        repeats = np.flatnonzero(first != own)
        originals, group = np.unique(first[repeats], return_inverse=True)
        sample = values[_sample(own[first == own])]
        by_chance = repeats[~_is_distinctive(values[originals], sample, len(values))[group]]
        first[by_chance] = by_chance
    return first


def distinct_counts(first: Ints, y: Flags) -> tuple[int, int]:
    """How many different legitimate rows, and different frauds, there are."""
    legitimate, frauds = (int(np.count_nonzero(np.bincount(first[side]))) for side in (~y, y))
    return legitimate, frauds


def fingerprints(values: Floats, y: Flags) -> tuple[int, ...]:
    """The lowest 32-bit hashes of the distinctive frauds, which are a random sample of them.

    They are far too short to give a row back.
    """
    frauds = _rounded(values[y])
    frauds = frauds[_is_distinctive(frauds, _rounded(_sample(values)), len(y))]
    return tuple(np.unique(_short_hashes(frauds))[:FINGERPRINTS].tolist())


def share_seen(frauds: Floats, prints: tuple[int, ...]) -> float:
    """About what share of these frauds were among those that gave the fingerprints."""
    short = _short_hashes(_rounded(frauds))
    sampled = short[short <= prints[-1]] if len(prints) == FINGERPRINTS else short
    return float(np.isin(sampled, prints).mean()) if len(sampled) else 0.0


def _short_hashes(values: Floats) -> Ints:
    return (hashes(values) >> np.uint64(32)).astype(np.int64)


def _rounded(values: Floats) -> Floats:
    """To about three digits, so that a row is still known after another tool has saved it."""
    fraction, exponent = np.frexp(np.nan_to_num(values))
    return np.asarray(np.ldexp(np.round(fraction * 512) / 512, exponent))


def _sample(rows: Any) -> Any:
    return rows[:: len(rows) // _SAMPLE + 1]


def _is_distinctive(rows: Floats, sample: Floats, count: int) -> Flags:
    """Whether `count` rows like the sample are most unlikely to repeat each of `rows` by chance.

    The chance is the product of the values' shares of their columns. Columns that rise and fall
    together, as an amount and its fee do, count as one.
    """
    sample = sample.T
    ordered = np.sort(sample)
    ranks = np.array([o.searchsorted(c) for o, c in zip(ordered, sample, strict=True)], float)
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-9)
    alike = np.maximum(((ranks @ ranks.T) ** 2).sum(axis=1), 1)
    expected = np.full(len(rows), np.log(count))
    for j, column in enumerate(ordered):
        equal = column.searchsorted(rows[:, j], "right") - column.searchsorted(rows[:, j])
        expected += np.log(np.maximum(equal, 1) / len(column)) / alike[j]
    return np.asarray(expected < np.log(CHANCE))
