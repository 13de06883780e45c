"""What the user chose for a training run."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from fraudscore.errors import FraudscoreError


@dataclass(frozen=True)
class Options:
    """The options of `fraudscore train` that bear on the model."""

    method: str | None = None  # An ensemble method, or None for the Gaussian alone.
    knn: int | Literal["auto", "off"] = "auto"
    shrinkage: float | Literal["auto"] = "auto"
    fill_blanks: bool = False
    fraud_rate: float | None = None
    block_fpr: float = 0.001
    review_fpr: float = 0.01
    seed: int = 0
    halve_folds: bool = False  # Validate with half the members: for a model that is not kept.
    credit: str | None = None

    @classmethod
    def given(cls, *, ensemble: bool, missing: str | None, **options: Any) -> Self:
        """From the command's options, where None stands for one that was not given."""
        options = {name: value for name, value in options.items() if value is not None}
        if ensemble:
            options.setdefault("method", "guided")
        elif options.keys() & {"method", "knn"}:
            raise FraudscoreError("--method and --knn need --ensemble")
        block = options.setdefault("block_fpr", min(cls.block_fpr, options.get("review_fpr", 1)))
        if options.setdefault("review_fpr", max(cls.review_fpr, block)) < block:
            raise FraudscoreError("--review-fpr must be at least --block-fpr")
        return cls(fill_blanks=missing == "median", **options)
