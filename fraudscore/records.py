"""An artifact's metadata, as typed records. msgspec checks each one as it is loaded."""

from typing import Annotated, Literal, Self

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.description import Inputs
from fraudscore.scorers.calibration import Calibration

Kind = Literal["gaussian", "ensemble"]


class Record(Struct, frozen=True, omit_defaults=True):
    """The base of every record: it is immutable, and its JSON leaves out default values."""


class OperatingPoint(Record, frozen=True):
    """The confusion matrix at one threshold, its rates and, where amounts are known, its money."""

    threshold: float
    caught: int
    missed: int
    false_alarms: int
    passed: int
    recall: float
    precision: float | None
    false_positive_rate: float
    target_false_positive_rate: float | None = None
    amount_caught: float | None = None
    amount_missed: float | None = None
    amount_false_alarms: float | None = None
    cost: float | None = None


class Areas(Record, frozen=True):
    """The areas under the precision-recall curve and the ROC curve."""

    average_precision: float
    roc_auc: float


class Figures(Areas, frozen=True):
    """How well a model ranked some labelled rows, and what its thresholds did to them."""

    rows: int
    frauds: int
    thresholds: dict[Literal["block", "review", "zero"], OperatingPoint] | None = None


class Validation(Record, frozen=True):
    """What training measured on rows that each measured model had not seen."""

    fraud_rate: float
    fraud_rate_given: bool
    out_of_fold: Figures
    notes: tuple[str, ...]
    gaussian: Figures | None = None  # Of the Gaussian alone, where an ensemble decides.
    later: Figures | None = None
    later_skipped: str | None = None
    # (threshold, false-positive rate, recall) at many thresholds, whichever ones are in force.
    curve: tuple[tuple[float, float, float], ...] = ()
    forward_from: str | None = None  # With --time: `out_of_fold` is of the rows from then on.

    def points(self) -> set[tuple[float, float, float]]:
        """The curve, with the points of the model's own thresholds."""
        own = (self.out_of_fold.thresholds or {}).values()
        return {*self.curve, *((p.threshold, p.false_positive_rate, p.recall) for p in own)}

    def without_thresholds(self) -> Self:
        later, alone = (f and replace(f, thresholds=None) for f in (self.later, self.gaussian))
        out_of_fold, curve = replace(self.out_of_fold, thresholds=None), sorted(self.points())
        return replace(
            self, out_of_fold=out_of_fold, later=later, curve=tuple(curve), gaussian=alone
        )


class FilterReport(Record, frozen=True):
    """What the noise filter found among the frauds, and whether the model uses it."""

    used: bool
    skipped: str | None = None
    k: int | None = None
    safe: int | None = None
    borderline: int | None = None
    noise: int | None = None
    filtered: Areas | None = field(default=None, name="with")
    unfiltered: Areas | None = field(default=None, name="without")


class Costs(Record, frozen=True):
    """What each kind of mistake costs: a fee, and a share of the payment's amount."""

    missed: tuple[float, float]
    decline: tuple[float, float]

    @classmethod
    def given(
        cls, missed: tuple[float, float] | None, decline: tuple[float, float] | None
    ) -> Self | None:
        if bool(missed) != bool(decline):
            raise FraudscoreError("give both --missed-cost and --decline-cost")
        return missed and decline and cls(missed, decline)


class Method(Record, frozen=True):
    """How a model was fitted."""

    name: str
    shrinkage: float
    block_fpr: float
    review_fpr: float
    seed: int
    filter: FilterReport | None = None
    costs: Costs | None = None  # Where they, and not `block_fpr`, set the block threshold.


class Metadata(Record, frozen=True):
    """All of an artifact that is not an array."""

    inputs: Inputs
    threshold: float
    review_threshold: float
    calibration: Calibration
    method: Method
    validation: Validation
    credit: str | None = None  # Set on the pretrained models alone: the source of their data.
    derived_from: str | None = None
    fingerprints: tuple[int, ...] = ()  # Short hashes, by which `evaluate` knows training rows.


class InputDescription(Record, frozen=True):
    """One input, as a client is told of it."""

    name: str
    kind: str
    accepts_blanks: bool


class Description(Record, frozen=True):
    """A model as `GET /model` and `fraudscore models` show it."""

    version: str
    kind: Kind
    features: Annotated[list[str], Meta(description="The columns of a V2 tensor, in order")]
    inputs: Annotated[list[InputDescription], Meta(description="What the model reads")]
    threshold: float
    review_threshold: float
    method: Method
    validation: Validation
    accepts_blanks: bool
    derived_from: str | None
    pretrained: bool
    credit: str | None
