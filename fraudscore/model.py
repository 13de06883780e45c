"""The model: a loaded artifact, which scores rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from fraudscore.arrays import Floats, Seen
from fraudscore.drift import Reference
from fraudscore.errors import FraudscoreError, RowError
from fraudscore.inputs.categories import Categories
from fraudscore.inputs.description import Inputs
from fraudscore.inputs.features import Encoder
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
    categories: Categories | None = None
    version: str = ""  # Set when the artifact is loaded.
    order: tuple[str, ...] = ()  # A tensor's columns, where a store keeps an earlier model's.

    def __repr__(self) -> str:
        return f"<Model {self.version}>"

    @property
    def kind(self) -> Kind:
        return "gaussian" if self.trees is None else "ensemble"

    @property
    def inputs(self) -> Inputs:
        return self.metadata.inputs

    @cached_property
    def encoder(self) -> Encoder | None:
        """What computes the features of raw payments. Plain numbers are their own features."""
        return Encoder(self.inputs, self.categories) if self.inputs.is_raw else None

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.encoder.names if self.encoder else self.inputs.names

    @property
    def reason_names(self) -> tuple[str, ...]:
        return self.encoder.reasons if self.encoder else self.inputs.names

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
            accepts_blanks=bool(self.inputs.fillable),
            derived_from=self.metadata.derived_from,
            pretrained=self.metadata.credit is not None,
            credit=self.metadata.credit,
        )

    def taking(self, columns: tuple[str, ...]) -> Self:
        """The model as it reads a tensor of these columns, if they include all its inputs."""
        if self.inputs.lacking_in(columns):
            return self
        return replace(self, order=() if columns == self.inputs.names else columns)

    def with_thresholds(self, block: float | None, review: float | None) -> Self:
        """A copy with one or both thresholds changed."""
        if block is None and review is None:
            raise FraudscoreError("give a block threshold, a review threshold or both")
        block, review = changed_thresholds(self.threshold, self.review_threshold, block, review)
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
        frame, whose columns are matched by name. NaN is a blank. Raw payments come as a frame,
        and a model with a history replays them in time order.
        """
        if self.encoder is None:
            return self.score_in_slices(self.metadata.inputs.read(rows, self.columns))
        from fraudscore.inputs.dataset import of_frame  # It needs polars.

        data = of_frame(self.inputs, rows)
        return self.score_in_slices(data.values, data.history())

    @np.errstate(all="ignore")
    def score_in_slices(self, values: Floats, seen: Seen | None = None) -> Floats:
        """The log2 ratios of any number of rows of values, in constant memory."""
        log2_ratio = np.empty(len(values))
        for start in range(0, len(values), SLICE):
            rows = slice(start, start + SLICE)
            try:
                x = self.features_of(values[rows], None if seen is None else seen[rows])
                log2_ratio[rows] = self._ratios(x)[0]
            except RowError as error:
                raise error.after(start) from None
        return log2_ratio

    def features_of(self, values: Floats, seen: Seen | None = None) -> Floats:
        """What the scorers read, from the (n, d) values of `inputs` and each row's history."""
        encoder = self.encoder
        return encoder.features(values, seen) if encoder else self.metadata.inputs.filled(values)

    @np.errstate(all="ignore")
    def score(self, x: Floats) -> Scores:
        """Score rows of features. Each result is finite, or RowError says why not."""
        log2_ratio, gaussian = self._ratios(x)
        return Scores(log2_ratio, self.metadata.calibration.probability(log2_ratio), gaussian)

    @np.errstate(all="ignore")
    def explain(self, x: Floats) -> tuple[float, Floats]:
        """For rows that `score` accepts, a base and each reason's contribution to the score."""
        base, contributions = (self.trees or self.gaussian).explain(x)
        self._check(x, contributions.sum(axis=1))
        return base, self.encoder.by_reason(contributions) if self.encoder else contributions

    def _ratios(self, x: Floats) -> tuple[Floats, Floats | None]:
        gaussian = self.gaussian.score(self.encoder.for_gaussian(x) if self.encoder else x)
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
        raise RowError(row, self.feature_names[feature], problem)


def changed_thresholds(
    old_block: float, old_review: float, block: float | None, review: float | None
) -> tuple[float, float]:
    """The new pair. One that is None stays, though review never exceeds block."""
    block = old_block if block is None else block
    review = min(old_review, block) if review is None else review
    if not (math.isfinite(block) and math.isfinite(review)):
        raise FraudscoreError("a threshold must be a finite number")
    if review > block:
        raise FraudscoreError(
            f"the review threshold, {review}, is above the block threshold, {block}"
        )
    return block, review
