"""The one rule for what is known of a payment. Export and monitor both follow it."""

import time

from fraudscore.log.schema import LEGITIMATE, UNKNOWN


def days_ago(days: float) -> int:
    return max(time.time_ns() - int(min(days, 1e6) * 86_400e9), 0)


def truth(decision: str, outcome: int, *, settled: bool, blocked_paid: bool = False) -> int:
    """FRAUD, LEGITIMATE or UNKNOWN, from the decision that counts for an id.

    Only fraud gets reported, so silence means legitimate once a payment has had time to settle.
    A blocked payment can bring no chargeback, so its silence means nothing.
    """
    if outcome != UNKNOWN:
        return outcome
    return LEGITIMATE if settled and (decision != "block" or blocked_paid) else UNKNOWN
