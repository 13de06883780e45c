"""The answer to a payment. Its fields are defined here once, for HTTP, files and OpenAPI."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType
from numpy.typing import NDArray

from fraudscore.arrays import Floats, Ints, Seen
from fraudscore.model import Model

Decision = Literal["allow", "review", "block"]
Id = str | int | UnsetType

DECISIONS: tuple[Decision, ...] = get_args(Decision)
BLOCK = DECISIONS.index("block")
# In a file, a reason is a column with the first prefix, and a computed value one with the second.
CONTRIBUTION_PREFIX, VALUE_PREFIX = "contribution_", "value_of_"
_NAMES, _LABELS = np.array(DECISIONS, object), np.array([0, 0, 1])


class Reason(Struct, gc=False):
    """How far one feature moved the log2 ratio."""

    feature: str
    contribution: float
    value: (
        Annotated[float | str | bool | None, Meta(description="For raw payments")] | UnsetType
    ) = UNSET


class Answer(Struct, gc=False):
    """What is said of one payment. A field that does not apply is left out."""

    id: Id
    log2_ratio: Annotated[float, Meta(description="log2 p(x | fraud) - log2 p(x | legitimate)")]
    label: Annotated[Literal[0, 1], Meta(description="1 exactly when log2_ratio >= threshold")]
    threshold: float
    decision: Decision
    probability: Annotated[float, Meta(ge=0, le=1)]
    model_version: str
    gaussian_log2_ratio: Annotated[float, Meta(description="With an ensemble")] | UnsetType = UNSET
    logged: Annotated[bool, Meta(description="True means committed")] | UnsetType = UNSET
    history: Annotated[bool, Meta(description="False if it was not to be had")] | UnsetType = UNSET
    imputed: Annotated[list[str], Meta(description="The blanks filled")] | UnsetType = UNSET
    base: Annotated[float, Meta(description="With ?explain=true")] | UnsetType = UNSET
    reasons: Annotated[list[Reason], Meta(description="Strongest first")] | UnsetType = UNSET


FIELDS: tuple[str, ...] = Answer.__struct_fields__


@dataclass(slots=True)
class Answers:
    """The answers to n payments, by column.

    Each field of `Answer` is an attribute here: an array or a list with one item for each payment,
    one value that they all share, or UNSET where the field does not apply.
    """

    model: Model
    values: Floats  # (n, d) as they were sent
    features: Floats
    seen: Seen | None
    threshold: float
    review_threshold: float
    log2_ratio: Floats
    probability: Floats
    gaussian_log2_ratio: Floats | UnsetType
    verdicts: Ints  # (n,) indices into DECISIONS
    base: float | UnsetType = UNSET
    contributions: Floats | None = None  # (n, d); with `base`, each row adds up to its log2 ratio
    id: list[Id] | UnsetType = UNSET
    amounts: Sequence[float | None] = ()  # For the log.
    logged: bool | UnsetType = UNSET
    history: list[bool] | UnsetType = UNSET
    sent: Sequence[Any] = ()  # For each raw payment, its inputs that are not numbers, as they came.

    @property
    def label(self) -> Ints:
        return _LABELS.take(self.verdicts)

    @property
    def decision(self) -> NDArray[Any]:
        return _NAMES.take(self.verdicts)

    @property
    def model_version(self) -> str:
        return self.model.version

    @property
    def imputed(self) -> list[list[str]] | UnsetType:
        if not self.model.inputs.fillable:
            return UNSET
        filled: list[list[str]] = [[] for _ in range(len(self.values))]
        for row, column in np.argwhere(self.model.inputs.imputed(self.values)).tolist():
            filled[row].append(self.model.inputs.names[column])
        return filled

    @property
    def reasons(self) -> list[list[Reason]] | UnsetType:
        if self.contributions is None:
            return UNSET
        order = np.argsort(-self.contributions, axis=1, kind="stable")
        columns = [
            np.array(self.model.reason_names, object)[order].tolist(),
            (-np.sort(-self.contributions)).tolist(),
        ]
        if encoder := self.model.encoder:
            shown = np.array(encoder.shown(self.features, self.sent), object).T
            columns.append(np.take_along_axis(shown, order, axis=1).tolist())
        return [list(map(Reason, *row, strict=True)) for row in zip(*columns, strict=True)]


def verdicts_of(log2_ratio: Floats, threshold: float, review_threshold: float) -> Ints:
    """(n,) indices into DECISIONS."""
    levels = np.array((min(review_threshold, threshold), threshold))
    return levels.searchsorted(log2_ratio, "right")


def decide(
    model: Model,
    values: Floats,
    threshold: float,
    review_threshold: float,
    *,
    explain: bool,
    seen: Seen | None = None,
) -> Answers:
    """Score (n, d) values and decide on each. Raises RowError."""
    features = model.features_of(values, seen)
    log2_ratio, probability, gaussian = model.score(features)
    answers = Answers(
        model,
        values,
        features,
        seen,
        threshold,
        review_threshold,
        log2_ratio,
        probability,
        UNSET if gaussian is None else gaussian,
        verdicts_of(log2_ratio, threshold, review_threshold),
    )
    if explain:
        answers.base, answers.contributions = model.explain(features)
    return answers
