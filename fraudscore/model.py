"""The model: a loaded artifact, immutable and safe to share between threads."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import msgspec
import numpy as np

from fraudscore.arrays import Floats, Ints
from fraudscore.drift import Reference
from fraudscore.errors import FraudscoreError, RowError
from fraudscore.inputs.names import positions
from fraudscore.scorers.gaussian import Gaussian
from fraudscore.scorers.trees import Trees

MAX_FEATURES = 1000
DECISIONS = ("allow", "review", "block")
ALLOW, REVIEW, BLOCK = range(3)


class Calibration(msgspec.Struct, frozen=True):
    """The log-odds of fraud are slope * asinh(score / width) + intercept; with no width, linear."""

    slope: Annotated[float, msgspec.Meta(gt=0)]
    intercept: float
    width: Annotated[float, msgspec.Meta(gt=0)] | None = None

    def probability(self, scores: Floats) -> Floats:
        compressed = scores if self.width is None else np.arcsinh(scores / self.width)
        return np.reciprocal(np.exp(compressed * -self.slope - self.intercept) + 1.0)


class Metadata(msgspec.Struct, frozen=True):
    """All of an artifact that is not an array."""

    features: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=MAX_FEATURES)]
    threshold: float
    review_threshold: float
    calibration: Calibration
    method: dict[str, Any]
    validation: dict[str, Any]
    fill: tuple[float, ...] | None = None  # What stands in for a blank, if blanks are allowed.
    credit: str | None = None  # Set on the pretrained models alone: the source of their data.
    derived_from: str | None = None


class Scores(NamedTuple):
    log2_ratio: Floats  # (n,)
    probability: Floats  # (n,)
    gaussian_log2_ratio: Floats | None  # (n,) where an ensemble decides


def decide(log2_ratio: Floats, threshold: float, review_threshold: float) -> Ints:
    """(n,) indices into DECISIONS. The label is 1 exactly where this is BLOCK."""
    return np.array((min(review_threshold, threshold), threshold)).searchsorted(log2_ratio, "right")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    metadata: Metadata
    gaussian: Gaussian
    trees: Trees | None
    reference: Reference
    version: str = ""  # Given by the artifact.

    def __repr__(self) -> str:
        return f"<Model {self.version}>"

    @property
    def kind(self) -> str:
        return "gaussian" if self.trees is None else "ensemble"

    @property
    def features(self) -> list[str]:
        return list(self.metadata.features)

    @property
    def threshold(self) -> float:
        return self.metadata.threshold

    @property
    def review_threshold(self) -> float:
        return self.metadata.review_threshold

    def describe(self) -> dict[str, Any]:
        metadata = self.metadata
        return {
            "version": self.version,
            "kind": self.kind,
            "features": self.features,
            "threshold": self.threshold,
            "review_threshold": self.review_threshold,
            "method": metadata.method,
            "validation": metadata.validation,
            "accepts_blanks": metadata.fill is not None,
            "derived_from": metadata.derived_from,
            "pretrained": metadata.credit is not None,
            "credit": metadata.credit,
        }

    def with_thresholds(self, block: float | None, review: float | None) -> Self:
        if block is None and review is None:
            raise FraudscoreError("give a block threshold, a review threshold or both")
        block = self.threshold if block is None else block
        review = min(self.review_threshold, block) if review is None else review
        if not (math.isfinite(block) and math.isfinite(review)):
            raise FraudscoreError("a threshold must be a finite number")
        if review > block:
            raise FraudscoreError(
                f"the review threshold, {review}, is above the block threshold, {block}"
            )
        # Figures measured at the old thresholds would be false of the new ones.
        validation = {
            name: {k: v for k, v in part.items() if k != "thresholds"}
            if isinstance(part, dict)
            else part
            for name, part in self.metadata.validation.items()
        }
        metadata = msgspec.structs.replace(
            self.metadata,
            threshold=block,
            review_threshold=review,
            validation=validation,
            derived_from=self.metadata.derived_from or self.version,
        )
        return replace(self, metadata=metadata)

    @np.errstate(all="ignore")
    def log2_ratio(self, rows: Any) -> Floats:
        """log2 p(x | fraud) - log2 p(x | legitimate), one value a row.

        `rows` is an (n, d) array in the order of `features`, one such row, or a pandas or polars
        frame, whose columns are matched by name. NaN is a blank.
        """
        features = self.metadata.features
        if hasattr(rows, "to_frame") and hasattr(rows, "index"):  # One pandas row: it has names.
            rows = rows.to_frame().T
        if hasattr(rows, "columns"):
            columns = list(rows.columns)
            rows = rows[[columns[i] for i in positions(features, [str(c) for c in columns])]]
        try:
            x = np.array(rows, np.float64, copy=None, ndmin=2)
        except (TypeError, ValueError) as error:
            raise FraudscoreError(f"rows must hold numbers: {error}") from None
        if x.ndim != 2 or x.shape[1] != len(features):
            raise FraudscoreError(
                f"expected rows of {len(features)} features, found shape {x.shape}"
            )
        # Slices keep the temporary arrays in the cache, and the memory constant.
        log2_ratio = np.empty(len(x))
        for start in range(0, len(x), 4096):
            try:
                log2_ratio[start : start + 4096] = self._ratios(x[start : start + 4096])[0]
            except RowError as error:
                raise RowError(start + error.row, error.feature, error.problem) from None
        return log2_ratio

    @np.errstate(all="ignore")
    def score(self, x: Floats) -> Scores:
        """Score (n, d) float64 rows. Every result is finite, or RowError names the first cause."""
        log2_ratio, gaussian = self._ratios(x)
        return Scores(log2_ratio, self.metadata.calibration.probability(log2_ratio), gaussian)

    def _ratios(self, x: Floats) -> tuple[Floats, Floats | None]:
        x = self.filled(x)
        gaussian = self.gaussian.score(x)
        self._check(x, gaussian)  # A value that is not finite makes its row's score so too.
        return (gaussian, None) if self.trees is None else (self.trees.score(x), gaussian)

    @np.errstate(all="ignore")
    def explain(self, x: Floats) -> tuple[float, Floats]:
        """For rows that `score` accepts, a base and (n, d) contributions that add up to it."""
        x = self.filled(x)
        base, contributions = (self.trees or self.gaussian).explain(x)
        self._check(x, contributions.sum(axis=1))
        return base, contributions

    def filled(self, x: Floats) -> Floats:
        return x if self.metadata.fill is None else np.where(np.isnan(x), self.metadata.fill, x)

    def _check(self, x: Floats, results: Floats) -> None:
        # The sum of squares settles the usual case in one call, but it can itself overflow.
        if math.isfinite(results.dot(results)) or (finite := np.isfinite(results)).all():
            return
        row = int(finite.argmin())
        if np.isfinite(x[row]).all():
            feature, problem = self.gaussian.suspect(x[row]), "is so large that the score overflows"
        else:
            feature, problem = int(np.isfinite(x[row]).argmin()), "must be a finite number"
        raise RowError(row, self.metadata.features[feature], problem)
