"""The K-nearest-neighbour noise filter: drop each fraud that has only legitimate neighbours."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from fraudscore.arrays import Flags, Floats
from fraudscore.errors import FraudscoreError
from training.gaussian.fitting import units

DEFAULT_K = 5
MIN_FRAUDS = 5
MAX_AUTO_PAIRS = 5e9  # Exact search takes frauds x rows steps, so `auto` stops trying here.


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """The training frauds, sorted by how many of their neighbours are frauds too."""

    safe: int  # All K neighbours are frauds.
    borderline: int
    is_noise: Flags  # For each fraud, whether its K neighbours are all legitimate.


def examine(x: Floats, labels: Flags, k: int) -> Neighbourhoods:
    """Sort the frauds among these rows, which must be training rows alone."""
    if k >= len(x):
        raise FraudscoreError(f"--knn {k} needs over {k} training rows, and a fold has {len(x)}")
    z = x / units(x)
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
    return Neighbourhoods(int((alike == k).sum()), int((alike % k > 0).sum()), alike == 0)
