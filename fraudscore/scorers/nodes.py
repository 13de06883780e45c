"""The flat format that the trees of every ensemble method are converted to."""

from dataclasses import dataclass, field

import numpy as np

from fraudscore.arrays import Floats, Ints

MAX_LEAVES = 256


@dataclass(frozen=True, eq=False)
class Nodes:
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

    def part(self, start: int, stop: int) -> Nodes:
        """Some of the trees. The offset goes with the first part, so that parts add up."""
        first = int(self.roots[start])
        at = slice(first, self.roots[stop] if stop < len(self.roots) else None)
        return Nodes(
            self.roots[start:stop] - first,
            self.feature[at],
            self.threshold[at],
            self.left[at] - first,
            self.right[at] - first,
            self.value[at],
            self.affine * [1, start == 0],
        )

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
        tree = np.repeat(np.arange(len(self.roots)), sizes)
        return bool(
            self.feature.max() < d
            and self.affine.shape == (2,)
            and np.abs(np.concatenate([self.value, self.affine])).max() < 1e100  # No overflow.
            and np.array_equal(np.sort(np.concatenate([self.roots, children])), np.arange(n))
            and (children > parents).all()
            and (tree[children] == tree[parents]).all()
        )
