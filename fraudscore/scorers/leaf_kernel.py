"""The compiled loops that fill the tables of `leaf_tables`, and score rows against them."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from fraudscore.arrays import Floats, Ints
from fraudscore.scorers.compiling import compiled

BITS = 16
SLOTS = BITS + 1  # The last slot of a word is worth 0: it is read when no bit is left.
TILE = 64  # Words scored together. A tile has its own intervals, so its table fits the L2 cache.
BLOCK = 4096  # Rows that pass through one tile before the next is read.


def _vector_code(_context: Any, slots: Any, table: Any, row_of: Any, intervals: Any) -> Any:
    """slots[w] = w * SLOTS + trailing_zeros(AND of table[row_of[i], w] for i in intervals)

    Written on whole rows as vectors, which LLVM keeps in the registers of whatever processor it
    is on. Numba's own loops go through memory and take twice as long.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, rows, lookup, keys = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        vector = ir.VectorType(ir.IntType(BITS), TILE)

        def item(data: Any, index: Any) -> Any:
            return builder.load(builder.gep(data, [index]), align=2)

        alive = cgutils.alloca_once_value(builder, vector([-1] * TILE))
        with cgutils.for_range(builder, keys.nitems) as loop:
            row = item(lookup.data, item(keys.data, loop.index))
            words = item(builder.bitcast(rows.data, vector.as_pointer()), row)
            builder.store(builder.and_(builder.load(alive), words), alive)
        counter = ir.FunctionType(vector, [vector, ir.IntType(1)])
        cttz = cgutils.get_or_insert_function(builder.module, counter, f"llvm.cttz.v{TILE}i{BITS}")
        zeros = builder.call(cttz, [builder.load(alive), cgutils.false_bit])
        found = builder.add(zeros, vector([word * SLOTS for word in range(TILE)]))
        builder.store(found, builder.bitcast(out.data, vector.as_pointer()), align=2)

    return numba.void(slots, table, row_of, intervals), generate


_find_leaves: Any = intrinsic(_vector_code)


@compiled
def rule_out(table: Ints, lowest: Ints, highest: Ints, word: Ints, mask: Ints) -> None:
    """Clear each mask from its word, in the rows from its lowest to its highest."""
    for i in range(len(mask)):
        for row in range(lowest[i], highest[i] + 1):
            table[row, word[i]] &= ~mask[i]


@compiled
def add_leaves(
    x: Floats,  # (n, d)
    scores: Floats,  # (n,) added to
    contributions: Floats,  # (n, d) added to, or empty
    used: Ints,  # (u,) the features that some split reads
    first: Ints,  # (u + 1,) each one's first interval
    edges: Floats,  # (intervals,) the upper end of each
    row_of: Ints,  # (tiles, intervals) its row in `table`
    table: Ints,  # (rows, TILE)
    value: Floats,  # (tiles * TILE * SLOTS,)
    node: Ints,  # (len(value),) each slot's leaf, or 0 where it has no step above it
    above: Ints,  # (nodes,) each one's parent, or 0 where that is a root
    step_feature: Ints,  # (nodes,) the feature that its parent splits on
    step_change: Floats,  # (nodes,) its value less its parent's
) -> None:
    # Indices are unsigned in the inner loops, which spares numba's test for a negative one.
    u: Any = np.uint64
    intervals = np.empty((min(len(x), BLOCK), len(used)), np.uint32)
    slots = np.empty(TILE, np.uint16)

    for start in range(0, len(x), BLOCK):
        count = min(BLOCK, len(x) - start)
        # A binary search without branches, a step at a time for many rows, so that loads overlap.
        for low in range(0, count, 32):
            rows = range(u(low), u(min(low + 32, count)))
            for j in range(len(used)):
                column, size = u(used[j]), first[j + 1] - first[j]
                for i in rows:
                    intervals[i, j] = first[j]
                while size > 1:
                    half = size // 2
                    for i in rows:
                        at = intervals[i, j]
                        beyond = edges[u(at + half - 1)] < x[u(start) + i, column]
                        intervals[i, j] = at + half * beyond
                    size -= half

        for tile in range(len(row_of)):
            lookup, leaf = row_of[tile], value[tile * TILE * SLOTS :]
            for i in range(count):
                _find_leaves(slots, table, lookup, intervals[i])
                # Four running sums, in a fixed order: the batch size never changes a score.
                a = b = c = d = 0.0
                for w in range(0, TILE, 4):
                    a += leaf[slots[w]]
                    b += leaf[slots[w + 1]]
                    c += leaf[slots[w + 2]]
                    d += leaf[slots[w + 3]]
                scores[start + i] += (a + b) + (c + d)
                if len(contributions):
                    for w in range(TILE):
                        step = node[u(tile * TILE * SLOTS + slots[w])]
                        while step:
                            contributions[u(start + i), step_feature[step]] += step_change[step]
                            step = above[step]
