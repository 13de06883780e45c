"""Scoring trees without walking them: table look-ups and bitwise ANDs, compiled by numba.

Each leaf is one bit of a 16-bit word. For each feature, and each interval between the thresholds
on it, a table row has the bits of the leaves that a value in that interval can still reach. The
AND of one row per feature leaves one bit a tree. The idea is QuickScorer's (Lucchese et al., SIGIR
2015). Here the ANDs for an interval are done ahead of time, and a split rules out whichever side
was not taken, so that a large tree may span several words.
"""

import numpy as np

from fraudscore.arrays import Floats, Ints
from fraudscore.scorers.leaf_kernel import BITS, SLOTS, TILE, add_leaves, rule_out
from fraudscore.scorers.nodes import Nodes


class LeafTables:
    """The tables of one ensemble.

    They are built while the old model serves, in time that grows with the nodes, not the paths.
    """

    def __init__(self, trees: Nodes) -> None:
        splits, leaves = np.flatnonzero(trees.feature >= 0), np.flatnonzero(trees.feature < 0)
        low, high, depth = _spans(trees)
        tiles = (int(high.max()) - 1) // (TILE * BITS) + 1
        used, first, edges, edge = _intervals(trees.feature[splits], trees.threshold[splits])

        # The leaves under each child of each split, as a mask for each word that they lie in.
        children = np.concatenate([trees.left[splits], trees.right[splits]])
        which, word = _ranges(low[children] // BITS, (high[children] - 1) // BITS + 1)
        start, stop = (np.clip(end[children][which] - word * BITS, 0, BITS) for end in (low, high))
        is_left, edge, tile = which < len(splits), np.tile(edge, 2)[which], word // TILE

        # A tile has a row for each of its own edges, and one for each feature's last interval.
        kept = np.zeros((tiles, len(edges)), bool)
        kept[tile, edge] = kept[:, first[1:] - 1] = True
        row_of = (kept.cumsum(dtype=np.uint32) - kept.ravel()).reshape(kept.shape)

        # A bit that is no leaf stays set, harmlessly: where it is the lowest, its value is 0.
        size = np.count_nonzero(kept) * TILE
        spare = np.full(size + 32, 2**BITS - 1, np.uint16)  # Room to start on a cache line.
        table = spare[-spare.ctypes.data % 64 // 2 :][:size].reshape(-1, TILE)
        # A left child is ruled out above the edge; a right one, at and below it.
        feature = np.repeat(np.arange(len(used)), np.diff(first))[edge]
        lowest = row_of[tile, np.where(is_left, edge, first[feature])] + is_left
        highest = row_of[tile, np.where(is_left, first[feature + 1] - 1, edge)]
        rule_out(table, lowest, highest, word % TILE, (1 << stop) - (1 << start))

        slot = low[leaves] // BITS * SLOTS + low[leaves] % BITS
        value, steps = np.zeros(tiles * TILE * SLOTS), np.zeros(tiles * TILE * SLOTS + 1, np.uint32)
        slope, offset = trees.affine
        value[slot], steps[slot + 1] = trees.value[leaves] * slope, depth[leaves]
        value[:SLOTS] += offset  # Every row reads exactly one slot of the first word.
        path_start = steps.cumsum(dtype=np.uint32)
        features, changes = _paths(trees, leaves, path_start[slot], int(path_start[-1]))
        self._arrays = (used, first, edges, row_of, table, value, path_start, features, changes)

    def run(self, x: Floats, explain: bool) -> tuple[Floats, Floats]:
        """(n,) scores, and (n, d) contributions if asked for."""
        scores, contributions = np.zeros(len(x)), np.zeros(x.shape if explain else (0, 0))
        # One array type, or numba would compile again in the middle of a request.
        if not x.flags.carray:
            x = np.array(x, order="C")
        add_leaves(x, scores, contributions, *self._arrays)
        return scores, contributions


def _spans(trees: Nodes) -> tuple[Ints, Ints, Ints]:
    """Each node's first bit, the bit after its last, and its depth. No two trees share a word."""
    levels, nodes = [], trees.roots
    while len(splits := nodes[trees.feature[nodes] >= 0]):
        levels.append((splits, trees.left[splits], trees.right[splits]))
        nodes = np.concatenate(levels[-1][1:])
    count = np.ones(len(trees.value), np.int64)
    low, depth = np.zeros((2, len(count)), np.int64)
    for splits, left, right in reversed(levels):
        count[splits] = count[left] + count[right]
    words = -(-count[trees.roots] // BITS)
    low[trees.roots] = (words.cumsum() - words) * BITS
    for level, (splits, left, right) in enumerate(levels, 1):
        low[left], low[right] = low[splits], low[splits] + count[left]
        depth[left] = depth[right] = level
    return low, low + count, depth


def _intervals(feature: Ints, threshold: Floats) -> tuple[Ints, Ints, Floats, Ints]:
    """From the splits: the features used, each one's first interval, the upper edge of every
    interval, and the interval that ends at each split's threshold."""
    used = np.flatnonzero(np.bincount(feature))
    features = np.concatenate([feature, used]).astype(np.uint16)
    edges = np.concatenate([threshold, np.full(len(used), np.inf)])
    order = np.argsort(edges)
    order = order[np.argsort(features[order], kind="stable")]
    # Each feature ends on infinity, so its neighbour's first edge is always a new one.
    is_new = edges[order] != np.append(-np.inf, edges[order])[:-1]
    interval = np.empty_like(order)
    interval[order] = is_new.cumsum() - 1
    first = np.append(0, interval[len(feature) :] + 1)
    return used, first, edges[order][is_new], interval[: len(feature)]


def _ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """For each number of each range: which range, and the number."""
    which = np.repeat(np.arange(len(starts)), stops - starts)
    return which, np.arange(len(which)) + (stops - (stops - starts).cumsum())[which]


def _paths(trees: Nodes, leaves: Ints, at: Ints, size: int) -> tuple[Ints, Floats]:
    """The feature and the change in score at each step above each leaf, laid out from `at`."""
    splits = np.flatnonzero(trees.feature >= 0)
    parent = np.full(len(trees.value), -1)
    parent[trees.left[splits]] = parent[trees.right[splits]] = splits
    child, nodes = np.empty(size, np.int64), leaves
    while (below_root := parent[nodes] >= 0).any():
        nodes, at = nodes[below_root], at[below_root]
        child[at] = nodes
        nodes, at = parent[nodes], at + 1
    change = (trees.value - trees.value[parent]) * trees.affine[0]
    return trees.feature[parent].astype(np.uint16)[child], change[child]
