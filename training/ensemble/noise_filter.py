"""The K-nearest-neighbour noise filter: drop each fraud that has only legitimate neighbours."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.errors import FraudscoreError
from training.gaussian.fitting import units

DEFAULT_K = 5
MIN_FRAUDS = 5
MAX_AUTO_PAIRS = 5e9  # Exact search takes frauds x rows steps, so `auto` stops trying here.


@dataclass(frozen=True, eq=False)
class Verdict:
    """The training frauds, sorted by how many of their neighbours are frauds too."""

    safe: int  # All K neighbours are frauds.
    borderline: int
    noise: Ints  # The rows of the frauds whose K neighbours are all legitimate.


def examine(x: Floats, y: Flags, training: Flags, k: int) -> Verdict:
    """Sort the training frauds. Other rows play no part, not even in the standardising."""
    rows = np.flatnonzero(training)
    if k >= len(rows):
        raise FraudscoreError(f"--knn {k} needs over {k} training rows, and a fold has {len(rows)}")
    z, labels = x[rows], y[rows]
    z /= units(z)
    z -= z.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", z, z) / len(z))
    z /= np.where(spread > 0, spread, 1)

    frauds = np.flatnonzero(labels)
    search = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(z)
    neighbours = search.kneighbors(z[frauds], return_distance=False)
    # Among copies, a row need not come first in its own list, nor be in it.
    own = neighbours == frauds[:, None]
    own[~own.any(axis=1), -1] = True
    alike = (labels[neighbours] & ~own).sum(axis=1)
    return Verdict(int((alike == k).sum()), int((alike % k > 0).sum()), rows[frauds[alike == 0]])
