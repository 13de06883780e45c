"""The model: a loaded artifact, which scores rows."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from fraudscore.arrays import Floats
from fraudscore.drift import Reference
from fraudscore.errors import FraudscoreError, RowError
from fraudscore.inputs.description import Inputs
from fraudscore.records import Description, InputDescription, Kind, Metadata
from fraudscore.scorers.gaussian import Gaussian
from fraudscore.scorers.trees import Trees

SLICE = 4096  # Rows scored at a time, which keeps the temporary arrays in the cache.


class Scores(NamedTuple):
    """What a model says of n rows, before any threshold is applied."""

    log2_ratio: Floats  # (n,)
    probability: Floats  # (n,)
    gaussian_log2_ratio: Floats | None  # (n,) where an ensemble decides


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model with its thresholds. It is immutable, and safe to share between threads."""

    metadata: Metadata
    gaussian: Gaussian
    trees: Trees | None
    reference: Reference
    version: str = ""  # Given by the artifact.
    order: tuple[str, ...] = ()  # Given by a store whose clients send their columns another way.

    def __repr__(self) -> str:
        return f"<Model {self.version}>"

    @property
    def kind(self) -> Kind:
        return "gaussian" if self.trees is None else "ensemble"

    @property
    def inputs(self) -> Inputs:
        return self.metadata.inputs

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns of an array or a V2 tensor. They include every input."""
        return self.order or self.metadata.inputs.names

    @property
    def features(self) -> list[str]:
        """`columns`, under the name by which the library and `GET /model` give them."""
        return list(self.columns)

    @property
    def threshold(self) -> float:
        return self.metadata.threshold

    @property
    def review_threshold(self) -> float:
        return self.metadata.review_threshold

    def describe(self) -> Description:
        return Description(
            self.version,
            self.kind,
            self.features,
            [InputDescription(c.name, c.kind, c.accepts_blanks) for c in self.inputs.columns],
            self.threshold,
            self.review_threshold,
            self.metadata.method,
            msgspec.structs.replace(self.metadata.validation, curve=()),
            accepts_blanks=bool(self.inputs.may_be_blank),
            derived_from=self.metadata.derived_from,
            pretrained=self.metadata.credit is not None,
            credit=self.metadata.credit,
        )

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
        metadata = msgspec.structs.replace(
            self.metadata,
            threshold=block,
            review_threshold=review,
            # Figures measured at the old thresholds would be false of the new ones.
            validation=self.metadata.validation.without_thresholds(),
            derived_from=self.metadata.derived_from or self.version,
        )
        return replace(self, metadata=metadata)

    def log2_ratio(self, rows: Any) -> Floats:
        """log2 p(x | fraud) - log2 p(x | legitimate), one value a row.

        `rows` is an (n, d) array in the order of `features`, one such row, or a pandas or polars
        frame, whose columns are matched by name. NaN is a blank.
        """
        return self.log2_ratios(self.metadata.inputs.read(rows, self.columns))

    @np.errstate(all="ignore")
    def log2_ratios(self, values: Floats) -> Floats:
        """The same for any number of (n, d) values of `inputs`, in constant memory."""
        log2_ratio = np.empty(len(values))
        for start in range(0, len(values), SLICE):
            try:
                log2_ratio[start : start + SLICE] = self._ratios(values[start : start + SLICE])[0]
            except RowError as error:
                raise error.after(start) from None
        return log2_ratio

    @np.errstate(all="ignore")
    def score(self, values: Floats) -> Scores:
        """Score the (n, d) values of `inputs`. Each result is finite, or RowError says why not."""
        log2_ratio, gaussian = self._ratios(values)
        return Scores(log2_ratio, self.metadata.calibration.probability(log2_ratio), gaussian)

    @np.errstate(all="ignore")
    def explain(self, values: Floats) -> tuple[float, Floats]:
        """For values that `score` accepts, a base and (n, d) contributions that add up to it."""
        x = self.metadata.inputs.features(values)
        base, contributions = (self.trees or self.gaussian).explain(x)
        self._check(x, contributions.sum(axis=1))
        return base, contributions

    def _ratios(self, values: Floats) -> tuple[Floats, Floats | None]:
        x = self.metadata.inputs.features(values)
        gaussian = self.gaussian.score(x)
        self._check(x, gaussian)  # A value that is not finite makes its row's score so too.
        return (gaussian, None) if self.trees is None else (self.trees.score(x), gaussian)

    def _check(self, x: Floats, results: Floats) -> None:
        # The sum of squares settles the usual case in one call, but it can itself overflow.
        if math.isfinite(results.dot(results)) or (finite := np.isfinite(results)).all():
            return
        row = int(finite.argmin())
        if np.isfinite(x[row]).all():
            feature, problem = self.gaussian.suspect(x[row]), "is so large that the score overflows"
        else:
            feature, problem = int(np.isfinite(x[row]).argmin()), "must be a finite number"
        raise RowError(row, self.inputs.names[feature], problem)
