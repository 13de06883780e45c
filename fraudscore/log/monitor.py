"""How the models are doing in a window of time. Each id counts once, however often it was sent."""

import time
from collections import Counter
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import sqlalchemy as sa
from msgspec import to_builtins

from fraudscore.answers import DECISIONS
from fraudscore.log.comparing.trial import measure_trial
from fraudscore.log.database import Database
from fraudscore.log.drift import measure_drift
from fraudscore.log.reading import Window
from fraudscore.log.schema import (
    END_OF_TIME,
    FRAUD,
    LEGITIMATE,
    OUTCOMES,
    UNKNOWN,
    decisions,
    iso,
    payments,
)
from fraudscore.log.truth import days_ago, truth
from fraudscore.store.pointer import Trial

BUCKETS = 24


def monitor(
    database: Database, window: Window, settled_days: float, live_version: str, trial: Trial | None
) -> dict[str, Any]:
    """The answer to `GET /monitor`. Drift is of the window's version, or else of the live one."""
    settled = days_ago(settled_days)
    known: Counter[tuple[str, int]] = Counter()  # By decision and truth.
    reported, series = 0, []
    with database.transaction() as connection:
        buckets = _buckets(connection, window)
        for start, end in buckets:
            bucket: dict[str, int] = dict.fromkeys(DECISIONS, 0)
            for since, until in pairwise(
                [start, *([settled] if start < settled < end else []), end]
            ):
                for decision, outcome, n in _counts(
                    connection, Window(since, until, window.version)
                ):
                    known[decision, truth(decision, outcome, settled=until <= settled)] += n
                    reported += n * (outcome != UNKNOWN)
                    bucket[decision] += n
            series.append({"since": iso(start), "until": iso(end)} | bucket)
    # A window with no end is shown as ending now, or later if a clock was ahead.
    latest = max([time.time_ns(), *(end for _, end in buckets)])
    made = {decision: sum(known[decision, t] for t in OUTCOMES) for decision in DECISIONS}
    volume = sum(made.values())
    caught, false_alarms, unresolved = (known["block", t] for t in (FRAUD, LEGITIMATE, UNKNOWN))
    missed, unsettled = (known["allow", t] + known["review", t] for t in (FRAUD, UNKNOWN))

    def share(part: int, whole: int) -> float | None:
        return part / whole if whole else None

    return {
        "since": iso(window.since),
        "until": iso(latest if window.until == END_OF_TIME else window.until),
        "version": window.version,
        "settled_days": settled_days,
        "volume": volume,
        "decisions": made,
        "decision_rates": {decision: share(n, volume) for decision, n in made.items()},
        "outcomes": {
            "reported": reported,
            "coverage": share(volume - unresolved - unsettled, volume),
            "caught": caught,
            "false_alarms": false_alarms,
            "missed": missed,
            "blocked_unresolved": unresolved,
            "unsettled": unsettled,
        },
        # The low end takes no unresolved blocked payment for a fraud; the high end takes them all.
        "precision": _range(
            share(caught, made["block"]), share(caught + unresolved, made["block"])
        ),
        "recall": _range(
            share(caught, caught + missed), share(caught + unresolved, caught + unresolved + missed)
        ),
        "series": series,
        "drift": measure_drift(database, replace(window, version=window.version or live_version)),
        "trial": trial
        and to_builtins(measure_trial(database, window, settled_days, live_version, trial)),
    }


def _buckets(connection: sa.Connection, window: Window) -> list[tuple[int, int]]:
    """Equal spans from the window's first decision to its last."""
    in_time = replace(window, version=None).holds(decisions)
    first, last = (
        connection.scalar(sa.select(end(decisions.c.time)).where(in_time))
        for end in (sa.func.min, sa.func.max)
    )
    if first is None or last is None:
        return []
    return list(
        pairwise(sorted({first + (last + 1 - first) * i // BUCKETS for i in range(BUCKETS + 1)}))
    )


def _counts(connection: sa.Connection, window: Window) -> list[tuple[str, int, int]]:
    counts = connection.execute(_COUNTS[window.version is not None], vars(window)).one()
    return [(*state, n) for state, n in zip(_STATES, counts, strict=True)]


def _counting(version: Any) -> sa.Select[Any]:
    """A count for each state. Ranges of an index are counted faster than rows can be grouped."""
    window = Window(sa.bindparam("since"), sa.bindparam("until"), version)  # type: ignore[arg-type]
    count = sa.select(sa.func.count()).where(window.holds(payments))
    return sa.select(
        *(
            count.where(payments.c.decision == d, payments.c.outcome == o).scalar_subquery()
            for d, o in _STATES
        )
    )


def _range(low: float | None, high: float | None) -> dict[str, float] | None:
    return None if high is None else {"low": low or 0.0, "high": high}


_STATES = list(product(DECISIONS, OUTCOMES))
_COUNTS = (_counting(None), _counting(sa.bindparam("version")))
