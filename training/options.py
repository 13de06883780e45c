"""What the user chose for a training run."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Options:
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
