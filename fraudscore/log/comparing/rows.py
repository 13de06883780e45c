"""What a trial adds to the log's rows.

A row's usual columns are always those of the model that decided. Where that is a trial with other
inputs, the live model's values are kept as well, so that an export or a preview loses none.
"""

from collections.abc import Sequence

import numpy as np

from fraudscore.answers import DECISIONS
from fraudscore.log.rows import Row, rows_of
from fraudscore.log.schema import INPUT_COLUMNS
from fraudscore.trials.answers import TrialAnswers

_NAMES = np.array([*DECISIONS, None])  # UNSCORED is -1.


def rows_with_trial(
    answers: TrialAnswers, ids: Sequence[object], times: Sequence[int]
) -> list[Row]:
    """As `rows_of`, for payments that a trial scored too."""
    rows, (model, ratios, verdicts) = rows_of(answers.live, ids, times), answers.opinion
    for row, ratio, decision in zip(rows, ratios.tolist(), _NAMES[verdicts].tolist(), strict=True):
        row["live_version"], row["trial_version"] = row["version"], model.version
        row["live_decision"], row["trial_decision"] = row["decision"], decision
        row["live_log2_ratio"], row["trial_log2_ratio"] = row["log2_ratio"], decision and ratio
    if answers.decided:
        own = [rows[i] for i in answers.rows]
        answers.decided.amounts = [row["amount"] for row in own]
        new = rows_of(answers.decided, (row["id"] for row in own), (row["time"] for row in own))
        for row, decided in zip(own, new, strict=True):
            if any(row[name] != decided[name] for name in INPUT_COLUMNS):
                row.update({f"live_{name}": row[name] for name in INPUT_COLUMNS})
            row.update(decided)
    return rows
