"""Scoring trees without walking them: table look-ups and bitwise ANDs, compiled by numba.

Each leaf is one bit of a 16-bit word. For each feature, and each interval between the thresholds
on it, a table row has the bits of the leaves that a value in that interval can still reach. The
AND of one row per feature leaves one bit a tree. The idea is QuickScorer's (Lucchese et al., SIGIR
2015). Here the ANDs for an interval are done ahead of time, and a split rules out whichever side
was not taken, so that a large tree may span several words.
"""

import numpy as np

from fraudscore.arrays import Floats, Ints
from fraudscore.leaf_kernel import BITS, SLOTS, TILE, add_leaves
from fraudscore.trees import Trees


class LeafTables:
    def __init__(self, trees: Trees) -> None:
        leaves = np.flatnonzero(trees.feature < 0)
        word, bit = _place(trees.tree_of_node()[leaves])
        tiles = int(word[-1]) // TILE + 1
        leaf, split, child = _paths(trees, leaves)

        splits = np.flatnonzero(trees.feature >= 0)
        used = np.unique(trees.feature[splits]).astype(np.int64)
        edges, edge_of = [np.empty(0)], np.zeros(len(trees.value), np.int64)
        first = np.zeros(len(used) + 1, np.int64)  # Each feature's first interval.
        for j, feature in enumerate(used):
            nodes = splits[trees.feature[splits] == feature]
            distinct, rank = np.unique(trees.threshold[nodes], return_inverse=True)
            edges += [distinct, np.array([np.inf])]  # Interval i ends at edge i.
            edge_of[nodes] = first[j] + rank
            first[j + 1] = first[j] + len(distinct) + 1

        # A tile has a row for each of its own edges, and one for each feature's last interval.
        tile, edge = word[leaf] // TILE, edge_of[split]
        kept = np.zeros((tiles, first[-1]), bool)
        kept[tile, edge] = kept[:, first[1:] - 1] = True
        row_of = (kept.cumsum() - kept.ravel()).reshape(kept.shape)

        # A left turn rules its leaf out above the edge; a right turn, at and below it.
        is_left = trees.left[split] == child
        above, below = np.zeros((2, kept.sum(), TILE), np.uint16)
        cell = (row_of[tile, edge] + is_left) * TILE + word[leaf] % TILE
        mask = (1 << bit[leaf]).astype(np.uint16)
        np.bitwise_or.at(above.ravel(), cell[is_left], mask[is_left])
        np.bitwise_or.at(below.ravel(), cell[~is_left], mask[~is_left])
        for start, last in zip(
            row_of[:, first[:-1]].flat, row_of[:, first[1:] - 1].flat, strict=True
        ):
            rows = slice(start, last + 1)
            above[rows] = np.bitwise_or.accumulate(above[rows])
            above[rows] |= np.bitwise_or.accumulate(below[rows][::-1])[::-1]
        # A bit that is no leaf stays set, harmlessly: where it is the lowest, its value is 0.
        spare = np.empty(above.size + 32, np.uint16)  # Room to start the rows on a cache line.
        table = spare[-spare.ctypes.data % 64 // 2 :][: above.size].reshape(above.shape)
        np.invert(above, out=table)

        slot = word * SLOTS + bit
        value = np.zeros(tiles * TILE * SLOTS)
        slope, offset = trees.affine
        value[slot] = trees.value[leaves] * slope
        value[:SLOTS] += offset  # Every row reads exactly one slot of the first word.
        order = np.argsort(slot[leaf], kind="stable")
        self._arrays = (
            used,
            first,
            np.concatenate(edges),
            row_of.astype(np.uint32),
            table,
            value,
            np.searchsorted(slot[leaf][order], np.arange(len(value) + 1)).astype(np.uint32),
            trees.feature[split][order].astype(np.uint16),
            (trees.value[child] - trees.value[split])[order] * slope,
        )

    def run(self, x: Floats, explain: bool) -> tuple[Floats, Floats]:
        """(n,) scores, and (n, d) contributions if asked for."""
        scores, contributions = np.zeros(len(x)), np.zeros(x.shape if explain else (0, 0))
        # One array type, or numba would compile again in the middle of a request.
        if not x.flags.carray:
            x = np.array(x, order="C")
        add_leaves(x, scores, contributions, *self._arrays)
        return scores, contributions


def _place(tree_of_leaf: Ints) -> tuple[Ints, Ints]:
    """The word and bit of each leaf. No two trees share a word."""
    counts = np.bincount(tree_of_leaf)
    words = -(-counts // BITS)
    rank = np.arange(len(tree_of_leaf)) - (counts.cumsum() - counts)[tree_of_leaf]
    return (words.cumsum() - words)[tree_of_leaf] + rank // BITS, rank % BITS


def _paths(trees: Trees, leaves: Ints) -> tuple[Ints, Ints, Ints]:
    """Each step of each path from a root: the leaf's number, the split, and the child taken."""
    splits = np.flatnonzero(trees.feature >= 0)
    parent = np.full(len(trees.value), -1)
    parent[trees.left[splits]] = parent[trees.right[splits]] = splits
    steps = []
    leaf, node = np.arange(len(leaves)), leaves
    while len(node):
        below_root = parent[node] >= 0
        leaf, node = leaf[below_root], node[below_root]
        steps.append(np.stack([leaf, parent[node], node]))
        node = parent[node]
    leaf, split, child = np.concatenate(steps, axis=1)
    return leaf, split, child
