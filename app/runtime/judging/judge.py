"""The live model, as one request asks it to decide."""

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
        self.models = [live.model]  # All that the log must know of.
        self.counted = live.model.inputs  # The history is counted for the keys of these inputs.

    def decide(
        self, payments: Payments, seen: Seen | None = None, known: Flags | None = None
    ) -> Answers:
        """Raises RowError. With a history, `known` says for each row and key if it was had."""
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

    def count(self, metrics: Metrics, answers: Answers) -> None:
        for place, n in enumerate(np.bincount(answers.verdicts).tolist(), FIRST_DECISION):
            metrics.counts[place] += n

    def checked(self, payments: Payments) -> Payments:
        """Raise any RowError before a history counts them. A model that reads one has none."""
        return payments

    def to_count(self, values: Floats) -> Floats:
        """The values of the inputs `counted`."""
        return values
