"""What a model remembers of its training traffic, so that drift can be measured against it."""

from collections.abc import Callable

import numpy as np

from fraudscore import drift
from fraudscore.arrays import Flags, Floats, Ints
from training.data.splits import Split
from training.options import Options

ROWS = 20_000
MAX_WINDOWS = 72


def fit(
    split: Split, sent: Floats, tested: Flags, score: Callable[[Ints], Floats], options: Options
) -> drift.Reference:
    """From the tested rows, whose histories have had time to fill. `sent` has the blanks."""
    y, random = split.data.y, np.random.default_rng(options.seed)

    def columns(rows: Ints) -> Floats:
        return np.column_stack([split.to_test(rows), score(rows)])

    frauds = round(ROWS * (options.fraud_rate or y[tested].mean()))
    sizes = ((y, frauds), (~y, ROWS - frauds))
    typical = np.concatenate([random.choice(np.flatnonzero(tested & c), n) for c, n in sizes])
    # In a down-sampled table, only the legitimate rows are in the order of real traffic.
    traffic = np.flatnonzero(tested & ~y if options.fraud_rate else tested)
    count = min(len(traffic) // drift.ROWS, MAX_WINDOWS)
    starts = np.linspace(0, len(traffic) - drift.ROWS, count).astype(int)
    windows = (columns(traffic[start : start + drift.ROWS]) for start in starts)
    values = split.encoder.unknown_as_blank(sent[typical]) if split.encoder else sent[typical]
    return drift.Reference.of(columns(typical), values, windows)
