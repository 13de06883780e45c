"""The judge, which scores a request's payments with the live model and applies its thresholds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.codecs.payments import Payments
from app.codecs.query import Query
from app.runtime.live import Live
from app.runtime.metrics import FIRST_DECISION, Metrics
from fraudscore.answers import Answers, decide
from fraudscore.arrays import Flags, Floats, Seen


class Judge:
    """Scores payments and decides on them. It keeps no state, so any thread may call it."""

    def __init__(self, live: Live, query: Query) -> None:
        self.model, self.explain = live.model, query.explain
        self.threshold = live.threshold if query.threshold is None else query.threshold
        self.review_threshold = live.review_threshold
        self.models = [live.model]  # The models whose artifacts the log must keep.
        self.counted = live.model.inputs  # The history is counted for the keys of these inputs.

    def decide(
        self, payments: Payments, seen: Seen | None = None, known: Flags | None = None
    ) -> Answers:
        """Score and decide, or raise RowError.

        Only a model with a history needs the last two arguments. `seen` holds the totals of each
        payment's keys, and `known` says for each payment and key whether they could be read.
        """
        values, ids, amounts, sent = payments
        answers = decide(
            self.model,
            values,
            self.threshold,
            self.review_threshold,
            explain=self.explain,
            seen=seen,
        )
        answers.id, answers.amounts, answers.sent = ids, amounts, sent
        if known is not None:
            answers.history = [*map(all, known.tolist())]
        return answers

    def rows(self, answers: Answers, ids: Sequence[Any], times: Sequence[int]) -> list[Any]:
        """The answers as rows of the decision log."""
        from fraudscore.log.rows import rows_of  # Only a service with a log imports SQLAlchemy.

        return rows_of(answers, ids, times)

    def count(self, metrics: Metrics, answers: Answers) -> None:
        for place, n in enumerate(np.bincount(answers.verdicts).tolist(), FIRST_DECISION):
            metrics.counts[place] += n

    def checked(self, payments: Payments) -> Payments:
        """Return the payments, or raise the RowError that scoring would, before they are counted.

        A model with a history can score whatever its parser accepts, so there is nothing to check.
        """
        return payments

    def to_count(self, values: Floats) -> Floats:
        """The payments' values, in the order of the inputs in `counted`."""
        return values
