"""Reference histograms, and how far new rows have moved from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fraudscore.arrays import Floats, Ints

EDGES = 9
BINS = 2 * EDGES + 1
ROWS = 2000  # Drift is measured on this many consecutive payments.
MIN_ROWS = 500  # Chance alone gives an index near 9 / rows.
ALERT = 0.25  # The customary level for a major shift. A normal column moved by 1 SD gives 0.9.


@dataclass(frozen=True, eq=False)
class Reference:
    """A histogram of each feature and of the score, with the level at which each has drifted.

    The edges are the deciles. A value equal to an edge has a bin of its own, so that a column of
    a few repeated values is not one bin. An artifact of format 1 has no levels and no blanks.
    """

    edges: Floats  # (d + 1, EDGES)
    shares: Floats  # (d + 1, BINS)
    levels: Floats | None = None  # (d + 1,)
    blanks: Floats | None = None  # (inputs,) the share of each one's values that were blank or rare

    @classmethod
    def of(cls, columns: Floats, values: Floats, windows: Iterable[Floats]) -> Self:
        """Build it from (n, d + 1) features and scores, and the same rows' input values.

        The rows must have the share of frauds that real traffic has. That traffic also moves with
        the hour and the season, so a column's level is twice the index that nine in ten of the
        training data's own `windows` stay under.
        """
        ordered = _ordered(columns)
        edges = np.quantile(ordered, np.arange(1, EDGES + 1) / (EDGES + 1), axis=1).T
        reference = cls(edges, _shares(edges, ordered), None, np.isnan(values).mean(axis=0))
        indices = [reference.drift(window) for window in windows] or [np.zeros(len(edges))]
        return replace(reference, levels=np.maximum(ALERT, 2 * np.quantile(indices, 0.9, axis=0)))

    def drift(self, columns: Floats) -> Floats:
        """The population stability index of each of the (n, d + 1) columns."""
        return _index(_shares(self.edges, _ordered(columns)), self.shares)

    def blank_drift(self, values: Floats) -> Floats:
        """The index of each input's share of blanks, a change that filling them would hide."""
        now = np.isnan(values).mean(axis=0)
        then = np.minimum(now, 0.5) if self.blanks is None else self.blanks
        return _index(*(np.column_stack([share, 1 - share]) for share in (now, then)))

    def is_sound(self, d: int, inputs: int) -> bool:
        return (
            (self.edges.shape, self.shares.shape) == ((d + 1, EDGES), (d + 1, BINS))
            and bool((self.shares >= 0).all())
            and (self.levels is None or self.levels.shape == (d + 1,))
            and (self.blanks is None or self.blanks.shape == (inputs,))
        )


def level_counts(ordered: Floats, edges: Floats, slack: Floats | float = 0.0) -> Ints:
    """How many of the ascending values lie below the first edge, on it, before the next..."""
    cuts = [
        ordered.searchsorted(edges - slack, "left"),
        ordered.searchsorted(edges + slack, "right"),
    ]
    counts: Ints = np.diff(np.sort(np.concatenate([[0], *cuts, [len(ordered)]])))
    return counts


def _ordered(columns: Floats) -> Floats:
    return np.sort(np.ascontiguousarray(columns.T))


def _shares(edges: Floats, ordered: Floats) -> Floats:
    # A value that was sent as FP32 is still on its edge, and so is the score that follows from it.
    slack = np.abs(edges) * 2.0**-23
    slack[-1] = np.maximum(np.abs(edges[-1]), 1) * 1e-5
    counts = list(map(level_counts, ordered, edges, slack, strict=True))
    shares: Floats = np.array(counts) / ordered.shape[1]
    return shares


def _index(now: Floats, then: Floats) -> Floats:
    now, then = now + 0.001, then + 0.001  # An empty bin would make the index infinite.
    index: Floats = ((now - then) * np.log(now / then)).sum(axis=1)
    return index
