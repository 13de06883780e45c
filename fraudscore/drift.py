"""Reference histograms, and how far new rows have moved from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fraudscore.arrays import Floats, Ints

EDGES = 9
BINS = 2 * EDGES + 1
MIN_ROWS = 500  # Chance alone gives an index near 9 / rows.
ALERT = 0.25  # The customary level for a major shift. A normal column moved by 1 SD gives 0.9.


@dataclass(frozen=True, eq=False)
class Reference:
    """One histogram for each feature, then one for the score.

    The edges are the deciles. A value equal to an edge has a bin of its own, so that a column of
    a few repeated values is not one bin.
    """

    edges: Floats  # (d + 1, EDGES)
    shares: Floats  # (d + 1, BINS)

    @classmethod
    def of(cls, columns: Floats) -> Self:
        """From (n, d + 1) rows that are mixed as real traffic is."""
        ordered = _ordered(columns)
        edges = np.quantile(ordered, np.arange(1, EDGES + 1) / (EDGES + 1), axis=1).T
        return cls(edges, _shares(edges, ordered))

    def drift(self, columns: Floats) -> Floats:
        """The population stability index of each of the (n, d + 1) columns."""
        floor = 0.001  # An empty bin would make the index infinite.
        now, then = _shares(self.edges, _ordered(columns)) + floor, self.shares + floor
        index: Floats = ((now - then) * np.log(now / then)).sum(axis=1)
        return index

    def is_sound(self, d: int) -> bool:
        shapes = (self.edges.shape, self.shares.shape)
        return shapes == ((d + 1, EDGES), (d + 1, BINS)) and bool((self.shares >= 0).all())


def level_counts(ordered: Floats, edges: Floats) -> Ints:
    """How many of the ascending values lie below the first edge, on it, before the next..."""
    cuts = [ordered.searchsorted(edges, "left"), ordered.searchsorted(edges, "right")]
    counts: Ints = np.diff(np.sort(np.concatenate([[0], *cuts, [len(ordered)]])))
    return counts


def _ordered(columns: Floats) -> Floats:
    return np.sort(np.ascontiguousarray(columns.T))


def _shares(edges: Floats, ordered: Floats) -> Floats:
    shares: Floats = np.array(list(map(level_counts, ordered, edges))) / ordered.shape[1]
    return shares
