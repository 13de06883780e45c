"""The flat tree format that every ensemble method exports to, and its scorer."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fraudscore.arrays import Floats, Ints

if TYPE_CHECKING:
    from fraudscore.scorers.leaf_tables import LeafTables

MAX_LEAVES = 256


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees laid end to end, one entry a node. The raw score is the sum of the leaves reached.

    A tree's root comes first, and every child after its parent. A row goes left when
    x[feature] <= threshold, compared in float64.
    """

    roots: Ints  # (trees,) ascending, from 0
    feature: Ints  # (nodes,) -1 at a leaf
    threshold: Floats  # (nodes,)
    left: Ints  # (nodes,) unused at a leaf
    right: Ints  # (nodes,)
    value: Floats  # (nodes,) at a split, the mean leaf value of the training rows that reach it
    # (2,) the slope and offset that turn a raw score into a log2 ratio
    affine: Floats = field(default_factory=lambda: np.array([1.0, 0.0]))

    @cached_property
    def _tables(self) -> LeafTables:
        # Imported here because numba doubles the memory of a process that serves a Gaussian.
        from fraudscore.scorers.leaf_tables import LeafTables

        return LeafTables(self)

    def score(self, x: Floats) -> Floats:
        """(n, d) finite rows to (n,) scores."""
        return self._tables.run(x, explain=False)[0]

    def explain(self, x: Floats) -> tuple[float, Floats]:
        """The base and (n, d) contributions: each split credits its feature with the change in
        `value` along the row's path (Saabas's method)."""
        slope, offset = self.affine.tolist()
        base = float(self.value[self.roots].sum()) * slope + offset
        return base, self._tables.run(x, explain=True)[1]

    def tree_of_node(self) -> Ints:
        return np.repeat(np.arange(len(self.roots)), np.diff(self.roots, append=len(self.value)))

    def is_sound(self, d: int) -> bool:
        """Whether these are trees over d features. The compiled scorer checks no bounds itself."""
        n = self.value.size
        nodes = (self.feature, self.threshold, self.left, self.right, self.value)
        if any(a.shape != (n,) for a in nodes) or self.roots.ndim != 1 or not self.roots.size:
            return False
        sizes = np.diff(self.roots, append=n)
        if self.roots[0] != 0 or sizes.min() < 1 or sizes.max() >= 2 * MAX_LEAVES:
            return False
        parents = np.tile(np.flatnonzero(self.feature >= 0), 2)
        children = np.concatenate([self.left[self.feature >= 0], self.right[self.feature >= 0]])
        tree = self.tree_of_node()
        return bool(
            self.feature.max() < d
            and self.affine.shape == (2,)
            and np.abs(np.concatenate([self.value, self.affine])).max() < 1e100  # No overflow.
            and np.array_equal(np.sort(np.concatenate([self.roots, children])), np.arange(n))
            and (children > parents).all()
            and (tree[children] == tree[parents]).all()
        )
