"""How a trial is doing beside the live model, on the logged payments that both have scored."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from fraudscore.answers import BLOCK, DECISIONS
from fraudscore.log.comparing.records import TrialReport
from fraudscore.log.database import Database
from fraudscore.log.reading import Window
from fraudscore.log.schema import FRAUD, LEGITIMATE, UNKNOWN, iso, payments
from fraudscore.log.truth import days_ago, truth
from fraudscore.store.pointer import Trial
from fraudscore.trials.paired import precision_and_recall

_TRUTHS = (FRAUD, LEGITIMATE, UNKNOWN)


def measure_trial(
    database: Database, window: Window, settled_days: float, live_version: str, trial: Trial
) -> TrialReport:
    """Compare the trial with the live model, counting each id once.

    The window's version is ignored, because either model may have decided a payment.
    """
    c = payments.c
    state = c.live_decision, c.trial_decision, c.decision, c.outcome
    old = sa.func.count().filter(c.time < days_ago(settled_days))
    query: Any = sa.select(*state, sa.func.count(), old, sa.func.min(c.time)).group_by(*state)
    query = query.where(c.trial_version == trial.version, c.live_version == live_version)
    with database.transaction() as connection:
        in_time = Window(window.since, window.until).holds(payments)
        found = connection.execute(query.where(in_time)).all()

    table = np.zeros((len(_TRUTHS), len(DECISIONS), len(DECISIONS)), int)
    unscored = 0
    for live, tried, made, outcome, n, settled, _ in found:
        if tried is None:
            unscored += n
            continue
        for count, is_settled in ((settled, True), (n - settled, False)):
            known = _TRUTHS.index(truth(made, outcome, settled=is_settled))
            table[known, DECISIONS.index(live), DECISIONS.index(tried)] += count

    pairs, total = table.sum(axis=0), int(table.sum())
    blocks = np.add.reduceat(np.add.reduceat(table, [0, BLOCK], axis=1), [0, BLOCK], axis=2)
    precision, recall = precision_and_recall(*blocks)

    def rates(counts: Any) -> dict[Any, float | None]:
        return {d: n / total if total else None for d, n in zip(DECISIONS, counts, strict=True)}

    return TrialReport(
        version=trial.version,
        live_version=live_version,
        share=trial.share,
        since=iso(min(row[-1] for row in found)) if found else None,
        payments=total,
        unscored=unscored,
        agreement=int(pairs.trace()) / total if total else None,
        decisions={
            live: dict(zip(DECISIONS, row, strict=True))
            for live, row in zip(DECISIONS, pairs.tolist(), strict=True)
        },
        decision_rates={
            "live": rates(pairs.sum(axis=1).tolist()),
            "trial": rates(pairs.sum(axis=0).tolist()),
        },
        frauds=int(table[0].sum()),
        open=int(blocks[2].sum() - blocks[2, 0, 0]),
        precision=precision,
        recall=recall,
    )
