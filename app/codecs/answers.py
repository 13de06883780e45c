"""Scored rows, and their form in an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from app.runtime.live import Live
from fraudscore.arrays import Floats, Ints
from fraudscore.model import BLOCK, DECISIONS, Scores, decide


class Reason(Struct, gc=False):
    feature: str
    contribution: float


class Answer(Struct, gc=False):
    id: str | int | UnsetType = UNSET
    log2_ratio: Annotated[float, Meta(description="log2 p(x | fraud) - log2 p(x | legitimate)")] = 0
    label: Annotated[Literal[0, 1], Meta(description="1 exactly when log2_ratio >= threshold")] = 0
    threshold: float = 0
    decision: Literal["allow", "review", "block"] = "allow"
    probability: Annotated[float, Meta(ge=0, le=1)] = 0
    model_version: str = ""
    gaussian_log2_ratio: (
        Annotated[float, Meta(description="Where an ensemble decides")] | UnsetType
    ) = UNSET
    logged: (
        Annotated[bool, Meta(description="With a decision log: true means committed")] | UnsetType
    ) = UNSET
    imputed: (
        Annotated[list[str], Meta(description="With a model that fills blanks")] | UnsetType
    ) = UNSET
    base: Annotated[float, Meta(description="With ?explain=true")] | UnsetType = UNSET
    reasons: (
        Annotated[list[Reason], Meta(description="Add up, with base, to log2_ratio")] | UnsetType
    ) = UNSET


ALWAYS = ["log2_ratio", "label", "threshold", "decision", "probability", "model_version"]


@dataclass(slots=True)
class Scored:
    live: Live
    x: Floats  # (n, d) as sent
    threshold: float
    scores: Scores
    decisions: Ints
    explanation: tuple[float, Floats] | None
    ids: Sequence[str | int | UnsetType]
    amounts: Sequence[float | None]
    logged: bool | UnsetType = UNSET

    @classmethod
    def of(
        cls,
        live: Live,
        x: Floats,
        ids: Sequence[str | int | UnsetType],
        amounts: Sequence[float | None],
        threshold: float | None,
        *,
        explain: bool,
    ) -> "Scored":
        """The one place where the service scores. Raises RowError."""
        if threshold is None:
            threshold = live.threshold
        scores = live.model.score(x)
        decisions = decide(scores.log2_ratio, threshold, live.review_threshold)
        explanation = live.model.explain(x) if explain else None
        return cls(live, x, threshold, scores, decisions, explanation, ids, amounts)

    def answers(self) -> list[Answer]:
        model, (log2_ratio, probability, gaussian) = self.live.model, self.scores
        decisions = self.decisions.tolist()
        columns: list[Any] = [
            self.ids,
            log2_ratio.tolist(),
            [1 if decision == BLOCK else 0 for decision in decisions],
            repeat(self.threshold),
            map(DECISIONS.__getitem__, decisions),
            probability.tolist(),
            repeat(model.version),
            repeat(UNSET) if gaussian is None else gaussian.tolist(),
            repeat(self.logged),
        ]
        answers = list(map(Answer, *columns))
        features = model.metadata.features
        if model.metadata.fill is not None:
            imputed: list[list[str]] = [[] for _ in answers]
            for row, column in np.argwhere(np.isnan(self.x)).tolist():
                imputed[row].append(features[column])
            for answer, names in zip(answers, imputed, strict=True):
                answer.imputed = names
        if self.explanation:
            base, contributions = self.explanation
            order = np.argsort(-contributions, axis=1, kind="stable")
            ranked = np.array(features, object)[order].tolist(), (-np.sort(-contributions)).tolist()
            for answer, names, values in zip(answers, *ranked, strict=True):
                answer.base, answer.reasons = base, list(map(Reason, names, values))
        return answers

    def log_rows(self, times: range) -> list[dict[str, Any]]:
        packed, size = self.x.astype("<f8", copy=False).tobytes(), 8 * self.x.shape[1]
        version, review_threshold = self.live.model.version, self.live.review_threshold
        columns = (
            self.ids,
            times,
            self.decisions.tolist(),
            self.scores.log2_ratio.tolist(),
            self.amounts,
        )
        return [
            {
                "id": str(key),
                "time": time,
                "version": version,
                "decision": DECISIONS[decision],
                "log2_ratio": log2_ratio,
                "threshold": self.threshold,
                "review_threshold": review_threshold,
                "amount": amount,
                "features": packed[row * size : (row + 1) * size],
            }
            for row, (key, time, decision, log2_ratio, amount) in enumerate(
                zip(*columns, strict=True)
            )
        ]
