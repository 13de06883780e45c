"""Scoring each payment with the model on trial too, and letting it decide its share."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from app.codecs.payments import Payments
from app.codecs.query import Query
from app.runtime.judge import Judge
from app.runtime.live import Live
from app.runtime.metrics import FIRST_PAIR, TRIAL_VERDICTS, Metrics
from fraudscore.answers import Answers, decide
from fraudscore.arrays import Flags, Floats, Seen
from fraudscore.errors import RowError
from fraudscore.inputs.description import TEXTUAL
from fraudscore.inputs.times import MAX_AHEAD
from fraudscore.trials.answers import Opinion, TrialAnswers
from fraudscore.trials.contender import UNSCORED
from fraudscore.trials.share import draws

logger = logging.getLogger("fraudscore")


class TrialJudge(Judge):
    """The live model and the trial. Where the trial cannot score, the live model's answer stands.

    The history is counted once, for the live model's keys and then the trial's other ones.
    """

    def __init__(self, live: Live, query: Query) -> None:
        super().__init__(live, query)
        assert live.trial
        self._trial, self._plan = live.trial, live.trial.plan
        if query.threshold is not None:
            self._trial = replace(self._trial, threshold=query.threshold)
        self.models, self.counted = [live.model, live.trial.model], self._plan.counted

    def decide(
        self, payments: Payments, seen: Seen | None = None, known: Flags | None = None
    ) -> Answers:
        own = [*range(len(self.model.inputs.roles.keys))]
        live = super().decide(payments, _of_keys(seen, own), _of_keys(known, own))
        try:
            keys = self._plan.keys
            return self._beside(live, _of_keys(seen, keys), _of_keys(known, keys))
        except Exception as error:  # No fault in a trial may change the live model's answer.
            if not self._plan.has_failed:
                logger.error("The trial cannot score: %s", type(error).__name__)
            self._plan.has_failed, n = True, len(live.values)
            nothing = Opinion(self._trial.model, np.full(n, np.nan), np.full(n, UNSCORED))
            return TrialAnswers.of(live, nothing, [], None)

    def _beside(self, live: Answers, seen: Seen | None, known: Flags | None) -> TrialAnswers:
        trial, conversion = self._trial, self._plan.conversion
        values = conversion.values(live.values)
        opinion = Opinion(trial.model, *trial.judge(values, seen))
        rows: list[int] = []
        if trial.share:
            is_drawn = draws(live.id or (), live.values) < trial.share
            rows = np.flatnonzero(is_drawn & (opinion.verdicts != UNSCORED)).tolist()
        while rows:
            try:
                decided = decide(
                    trial.model,
                    values[rows],
                    trial.threshold,
                    trial.review_threshold,
                    explain=self.explain,
                    seen=None if seen is None else seen[rows],
                )
            except RowError as error:  # Its reasons overflow, though its score did not.
                del rows[error.row]
                continue
            decided.sent = conversion.sent(live.values, live.sent, rows)
            if known is not None:
                decided.history = [*map(all, known[rows].tolist())]
            opinion.log2_ratio[rows], opinion.verdicts[rows] = decided.log2_ratio, decided.verdicts
            return TrialAnswers.of(live, opinion, rows, decided)
        return TrialAnswers.of(live, opinion, [], None)

    def rows(self, answers: Answers, ids: Sequence[Any], times: Sequence[int]) -> list[Any]:
        from fraudscore.log.comparing.rows import rows_with_trial

        assert isinstance(answers, TrialAnswers)
        return rows_with_trial(answers, ids, times)

    def count(self, metrics: Metrics, answers: Answers) -> None:
        assert isinstance(answers, TrialAnswers)
        super().count(metrics, answers)
        width = len(TRIAL_VERDICTS)  # UNSCORED is -1, which the remainder makes the last.
        pairs = answers.live.verdicts * width + answers.opinion.verdicts % width
        for place, n in enumerate(np.bincount(pairs).tolist(), FIRST_PAIR):
            metrics.counts[place] += n

    def checked(self, payments: Payments) -> Payments:
        if not self.model.inputs.roles.keys:
            super().decide(payments)
        return payments

    def to_count(self, values: Floats) -> Floats:
        values = self._plan.counting.values(values)
        if not self.model.inputs.roles.keys:
            # Such a live model accepts a time far ahead, which would fade the totals of its keys.
            is_ahead = values[:, self.counted.time] > time.time() + MAX_AHEAD
            values = values.copy()
            values[np.flatnonzero(is_ahead)[:, None], self.counted.of_kind(*TEXTUAL)] = np.nan
        return values


def _of_keys(array: Any, keys: list[Any]) -> Any:
    """The columns of one model's keys, from an array with one for each key that is counted."""
    return None if array is None or not keys or None in keys else array.take(keys, axis=1)
