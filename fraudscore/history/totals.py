"""The running totals of one key, and the one function that reads and changes them.

Exact windows would need every past payment of a key. Here each payment counts with a weight that
halves as it ages, so a key costs a fixed handful of numbers. A fraud is weighted by the age of its
payment, not of its report, which lets a correction take back just what the report added.
Nothing here reads the clock.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from fraudscore.arrays import Floats, Ints, Seen
from fraudscore.inputs.categories import code
from fraudscore.inputs.description import Inputs
from fraudscore.inputs.names import fold
from fraudscore.inputs.times import DAY
from fraudscore.scorers.compiling import compiled

HALF_LIVES = (DAY / 24, DAY, 7 * DAY, 30 * DAY)  # The shortest one is for card testing.
FRAUD_HALF_LIVES = (2 * DAY, 7 * DAY, 30 * DAY)
MAX_AMOUNT = 1e15  # One absurd amount must not make a total infinite.

# Places in a key's totals. What a payment saw has the first twelve, with the seconds since the
# key's last payment in the place of that payment's time.
COUNTS, SUMS, FRAUDS, LAST, LAST_FRAUD, REPORTS = 0, 4, 8, 11, 12, 13
SEEN, TOTALS = 12, 14

# What can happen to the keys of a payment.
PAY, REPORT, RETRACT = range(3)


def key_name(key: Iterable[str]) -> str:
    """The name under which every model knows a key."""
    return "+".join(sorted(map(fold, key)))


def name_codes(inputs: Inputs) -> Ints:
    return np.array([code(key_name(key)) for key in inputs.roles.keys]).view(np.int64)


def key_code(parts: Mapping[str, Floats]) -> Ints:
    """(n,) a 64-bit hash of a key's name and of its parts' codes. It is 0 where one is blank."""
    mixed = np.array([code(key_name(parts))]).view(np.uint64)
    for name in sorted(parts, key=fold):
        mixed = (mixed ^ parts[name].view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return np.where(np.isnan(sum(parts.values())), 0, mixed.view(np.int64))


def key_codes(inputs: Inputs, values: Floats) -> Ints:
    """(n, keys)"""
    columns = dict(zip(inputs.names, values.T, strict=True))
    return np.column_stack([key_code({n: columns[n] for n in key}) for key in inputs.roles.keys])


@compiled
def advance(
    totals: Floats,  # (distinct keys, TOTALS) changed in place; all 0 for a new key
    slots: Ints,  # (n, keys) each payment's rows of `totals`; -1 for a blank key
    time: Floats,  # (n,)
    amount: Floats,  # (n,)
    rows: Ints,  # (events,) the payment that each event is about
    events: Ints,  # (events,) PAY, REPORT or RETRACT
    seen: Seen,  # (n, keys, SEEN) filled in by PAY
) -> None:
    """Apply the events in order.

    Totals are kept as they stood at the key's latest payment. A payment that comes late sees them
    as they are, and is added with the weight that it would have by then. What a payment saw is
    rounded to float32, so that the order of the arithmetic cannot move it across a tree's split.
    """
    for e in range(len(events)):
        i, event = rows[e], events[e]
        size = min(abs(amount[i]), MAX_AMOUNT) if amount[i] == amount[i] else 0.0
        for k in range(slots.shape[1]):
            if slots[i, k] < 0:
                if event == PAY:
                    seen[i, k, :] = np.nan
                continue
            key, saw = totals[slots[i, k]], seen[i, k]
            age, fraud_age = time[i] - key[LAST], time[i] - key[LAST_FRAUD]
            if event == PAY:
                saw[LAST] = max(age, 0.0)
                for h in range(len(HALF_LIVES)):
                    weight = np.exp2(-abs(age) / HALF_LIVES[h])
                    kept, added = (weight, 1.0) if age >= 0 else (1.0, weight)
                    count, spent = key[COUNTS + h] * kept, key[SUMS + h] * kept
                    saw[COUNTS + h], saw[SUMS + h] = count, spent
                    key[COUNTS + h], key[SUMS + h] = count + added, spent + added * size
                for h in range(len(FRAUD_HALF_LIVES)):
                    fading = (
                        np.exp2(-max(fraud_age, 0.0) / FRAUD_HALF_LIVES[h]) if key[REPORTS] else 0.0
                    )
                    saw[FRAUDS + h] = key[FRAUDS + h] * fading
                key[LAST] = max(key[LAST], time[i])
                continue
            sign = 1.0 if event == REPORT else -1.0
            key[REPORTS] = max(key[REPORTS] + sign, 0.0)
            for h in range(len(FRAUD_HALF_LIVES)):
                weight = np.exp2(-abs(fraud_age) / FRAUD_HALF_LIVES[h])
                kept, added = (weight, 1.0) if fraud_age >= 0 else (1.0, weight)
                left = max(key[FRAUDS + h] * kept + sign * added, 0.0)
                key[FRAUDS + h] = left if key[REPORTS] else 0.0
            key[LAST_FRAUD] = max(key[LAST_FRAUD], time[i]) if key[REPORTS] else 0.0
