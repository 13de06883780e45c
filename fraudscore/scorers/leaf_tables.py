"""Scoring trees without walking them: table look-ups and bitwise ANDs, compiled by numba.

Each leaf is one bit of a 16-bit word. For each feature, and each interval between the thresholds
on it, a table row has the bits of the leaves that a value in that interval can still reach. The
AND of one row per feature leaves one bit a tree. The idea is QuickScorer's (Lucchese et al., SIGIR
2015). Here the ANDs for an interval are done ahead of time, and a split rules out whichever side
was not taken, so that a large tree may span several words.
"""

from itertools import pairwise

import numpy as np

from fraudscore.arrays import Floats, Ints
from fraudscore.scorers.leaf_kernel import BITS, SLOTS, TILE, add_leaves, rule_out
from fraudscore.scorers.nodes import Nodes

BLOCK_WORDS = 32 * TILE  # A block's `row_of` grows with the square of this.


class LeafTables:
    """The tables of one ensemble.

    They are built while the old model serves, a block of trees at a time, so that time and memory
    grow only with the number of nodes, whatever shape the trees have.
    """

    def __init__(self, trees: Nodes) -> None:
        leaves = (np.diff(trees.roots, append=len(trees.value)) + 1) // 2
        block = ((-(-leaves // BITS)).cumsum() - 1) // BLOCK_WORDS
        starts = np.flatnonzero(np.diff(block, prepend=-1)).tolist()
        self._blocks = [_tables(trees.part(*span)) for span in pairwise([*starts, len(block)])]

    def run(self, x: Floats, explain: bool) -> tuple[Floats, Floats]:
        """(n,) scores, and (n, d) contributions if asked for."""
        scores, contributions = np.zeros(len(x)), np.zeros(x.shape if explain else (0, 0))
        # One array type, or numba would compile again in the middle of a request.
        if not x.flags.carray:
            x = np.array(x, order="C")
        for arrays in self._blocks:
            add_leaves(x, scores, contributions, *arrays)
        return scores, contributions


def _tables(trees: Nodes) -> tuple[Ints | Floats, ...]:
    """The arrays that `add_leaves` reads, for one block."""
    splits, leaves = np.flatnonzero(trees.feature >= 0), np.flatnonzero(trees.feature < 0)
    low, high = _spans(trees)
    tiles = (int(high.max()) - 1) // (TILE * BITS) + 1
    used, first, edges, edge = _intervals(trees.feature[splits], trees.threshold[splits])
    feature_of = np.repeat(np.arange(len(used)), np.diff(first))

    # The leaves under each child of each split, as a mask for each word that they lie in.
    children = np.concatenate([trees.left[splits], trees.right[splits]])
    which, word = _ranges(low[children] // BITS, (high[children] - 1) // BITS + 1)
    start, stop = (np.clip(end[children][which] - word * BITS, 0, BITS) for end in (low, high))
    is_left, edge, tile = which < len(splits), np.tile(edge, 2)[which], word // TILE
    feature = feature_of[edge]

    # A tile has a row for each of its own edges, and for the last interval of each feature that it
    # reads. For any other feature it has row 0, which rules nothing out.
    kept = np.zeros((tiles, len(edges)), bool)
    kept[tile, edge] = kept[tile, first[feature + 1] - 1] = True
    row_of = (kept.cumsum(dtype=np.uint32) + ~kept.ravel()).reshape(kept.shape)
    row_of *= kept[:, first[feature_of + 1] - 1]

    # A bit that is no leaf stays set, harmlessly: where it is the lowest, its value is 0.
    size = (1 + np.count_nonzero(kept)) * TILE
    spare = np.full(size + 32, 2**BITS - 1, np.uint16)  # Room to start on a cache line.
    table = spare[-spare.ctypes.data % 64 // 2 :][:size].reshape(-1, TILE)
    # A left child is ruled out above the edge; a right one, at and below it.
    lowest = row_of[tile, np.where(is_left, edge, first[feature])] + is_left
    highest = row_of[tile, np.where(is_left, first[feature + 1] - 1, edge)]
    rule_out(table, lowest, highest, word % TILE, (1 << stop) - (1 << start))

    slot = low[leaves] // BITS * SLOTS + low[leaves] % BITS
    value, node = np.zeros(tiles * TILE * SLOTS), np.zeros(tiles * TILE * SLOTS, np.uint32)
    slope, offset = trees.affine
    value[slot] = trees.value[leaves] * slope
    value[:SLOTS] += offset  # Every row reads exactly one slot of the first word.

    # For reasons: the step into each node from its parent. A root has none, and is written as 0.
    parent, step = np.zeros((2, len(trees.value)), np.uint32)
    parent[children], step[children] = np.tile(splits, 2), children
    node[slot] = step[leaves]
    steps = step[parent], trees.feature[parent].astype(np.uint16)
    change = (trees.value - trees.value[parent]) * slope
    return used, first, edges, row_of, table, value, node, *steps, change


def _spans(trees: Nodes) -> tuple[Ints, Ints]:
    """Each node's first bit, and the bit after its last. No two trees share a word."""
    levels, nodes = [], trees.roots
    while len(splits := nodes[trees.feature[nodes] >= 0]):
        levels.append((splits, trees.left[splits], trees.right[splits]))
        nodes = np.concatenate(levels[-1][1:])
    count = np.ones(len(trees.value), np.int64)
    low = np.zeros(len(count), np.int64)
    for splits, left, right in reversed(levels):
        count[splits] = count[left] + count[right]
    words = -(-count[trees.roots] // BITS)
    low[trees.roots] = (words.cumsum() - words) * BITS
    for splits, left, right in levels:
        low[left], low[right] = low[splits], low[splits] + count[left]
    return low, low + count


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
