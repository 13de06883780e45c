"""The features that a model reads from the totals that a payment saw, and their names."""

import numpy as np

from fraudscore.arrays import Floats, Seen
from fraudscore.history.totals import COUNTS, FRAUDS, LAST, MAX_AMOUNT, SUMS
from fraudscore.inputs.times import DAY
from fraudscore.scorers.compiling import compiled

_SPANS = ("hour", "day", "week", "month")
_NAMES = (
    *(f"payments by this {{}} in the last {span}" for span in _SPANS),
    *(f"amount paid by this {{}} in the last {span}" for span in _SPANS),
    "days since the last payment by this {}",
    "usual amount of this {}",
    "amount over the usual one of this {}",
    *(f"mean amount of this {{}} in the last {span}, over its usual one" for span in _SPANS[:3]),
    *(f"reported frauds of this {{}} in the last {span}" for span in _SPANS[2:]),
    *(f"share of frauds of this {{}} in the last {span}" for span in _SPANS[2:]),
    "days for which this {} has had no reported fraud, up to 60",
)
# A month's totals go on filling for months, and frauds come in clusters, so neither shows drift.
_UNSTEADY = ("by this {} in the last month", "fraud")
WIDTH = len(_NAMES)
UNKNOWN = -1.0  # For what cannot be measured. Without a history, every feature of a key is this.
LONG_AGO = 60.0  # In days. An older fraud is lost in the rounding of the totals.


def names(key: tuple[str, ...]) -> list[str]:
    return [name.format(" and ".join(key)) for name in _NAMES]


def unsteady(key: tuple[str, ...]) -> list[str]:
    return [n.format(" and ".join(key)) for n in _NAMES if any(part in n for part in _UNSTEADY)]


def describe(x: Floats, first: int, amount: int, seen: Seen | None) -> None:
    """Fill the columns of `x` from `first` on. Its column `amount` has the payments' amounts."""
    if seen is None:
        x[:, first:] = UNKNOWN
    else:
        _describe(x, first, amount, np.require(seen, np.float32, ["C", "W"]))


@compiled
def _describe(x: Floats, first: int, amount: int, seen: Seen) -> None:
    for i in range(len(x)):
        for k in range(seen.shape[1]):
            saw, out = seen[i, k], x[i, first + k * WIDTH : first + (k + 1) * WIDTH]
            out[:] = UNKNOWN
            if np.isnan(saw[COUNTS]):
                continue
            for h in range(4):  # Totals that have faded to almost nothing are all alike.
                is_faded = saw[COUNTS + h] < 1e-4
                out[h] = 0.0 if is_faded else saw[COUNTS + h]
                out[4 + h] = 0.0 if is_faded else saw[SUMS + h]
            if out[3] > 0:
                usual = out[7] / out[3]
                out[8], out[9] = saw[LAST] / DAY, usual
                if usual > 0:
                    out[10] = min(abs(x[i, amount]), MAX_AMOUNT) / usual
                    for h in range(3):  # With no recent payment, the mean is the usual one.
                        out[11 + h] = (out[4 + h] / usual + 0.01) / (out[h] + 0.01)
            for h in range(2):
                out[14 + h] = saw[FRAUDS + 1 + h] if saw[FRAUDS + 1 + h] >= 1e-4 else 0.0
                out[16 + h] = out[14 + h] / max(out[2 + h], out[14 + h], 1e-4)
            # The quickly fading total gives the latest fraud's age, and can be taken back exactly,
            # as a stored date could not. Several frauds close together read as a little younger.
            out[18] = min(max(-2 * np.log2(saw[FRAUDS] + 1e-30), 0.0), LONG_AGO)
