"""Splitting rows for validation so that copies of a row are never on both sides."""

import numpy as np

from fraudscore.arrays import Flags, Floats, Ints

FOLDS = 5


def first_copies(x: Floats) -> Ints:
    """(n,) for each row, the first row with the same features.

    Rows are compared by a 64-bit hash. A collision would only keep two rows in one fold.
    """
    multipliers = np.random.default_rng(0).integers(2**63, size=x.shape[1], dtype=np.uint64) * 2 + 1
    hashes = np.empty(len(x), np.uint64)
    for start in range(0, len(x), 4096):
        bits = (x[start : start + 4096] + 0.0).view(np.uint64)  # Adding 0 makes -0.0 into 0.0.
        bits ^= bits >> np.uint64(31)  # Whole numbers differ only in their high bits.
        hashes[start : start + 4096] = bits @ multipliers
    order = np.argsort(hashes)
    is_start = np.append(True, np.diff(hashes[order]) != 0)
    first = np.empty_like(order)
    first[order] = np.minimum.reduceat(order, np.flatnonzero(is_start))[is_start.cumsum() - 1]
    return first


def distinct_counts(first: Ints, y: Flags) -> tuple[int, int]:
    """How many different legitimate rows, and different frauds, there are."""
    legitimate, frauds = (int(np.count_nonzero(np.bincount(first[side]))) for side in (~y, y))
    return legitimate, frauds


def assign(first: Ints, y: Flags, seed: int) -> Ints:
    """(n,) folds, stratified. They depend on the rows' order, never on their units."""
    has = np.zeros((2, len(y)), bool)
    has[y.astype(np.intp), first] = True
    # Groups that hold both classes are dealt between the others, so each class gets a full round.
    strata = (has[1] & ~has[0], has[1] & has[0], has[0] & ~has[1])
    random = np.random.default_rng(seed)
    groups = np.concatenate([random.permutation(np.flatnonzero(stratum)) for stratum in strata])
    fold = np.empty(len(y), np.int8)
    fold[groups] = np.arange(len(groups)) % FOLDS
    return fold[first]
