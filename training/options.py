"""What the user chose for a training run."""

from dataclasses import dataclass
from typing import Any, Literal

from fraudscore.errors import FraudscoreError
from fraudscore.inputs.description import Roles
from fraudscore.records import Costs
from training.data.columns import Choice


@dataclass(frozen=True)
class Options:
    """The options of `fraudscore train` that bear on the model."""

    method: str | None = None  # An ensemble method, or None for the Gaussian alone.
    knn: int | Literal["auto", "off"] = "auto"
    shrinkage: float | Literal["auto"] = "auto"
    fraud_rate: float | None = None
    block_fpr: float = 0.001
    review_fpr: float = 0.01
    seed: int = 0
    costs: Costs | None = None
    all_reported: bool = False
    credit: str | None = None
    notes: tuple[str, ...] = ()  # Cautions that follow from the choice of columns.

    @property
    def rates(self) -> tuple[float, float]:
        return self.block_fpr, self.review_fpr


def options_of(**options: Any) -> tuple[Choice, Options]:
    """From the command's options, where None stands for one that was not given."""
    given = {name: value for name, value in options.items() if value is not None}
    if "time" not in given and given.keys() & {"history", "label_delay", "reported"}:
        raise FraudscoreError("--history, --label-delay and --reported need --time")
    keys = tuple(tuple(map(str.strip, key.split("+"))) for key in given.pop("history", ()))
    choice = Choice(
        Roles(keys=keys, **{n: given.pop(n) for n in Roles.__struct_fields__ if n in given}),
        given.pop("features", None),
        [name for names in given.pop("exclude") for name in names],
        given.pop("categories", ()),
        given.pop("time", None),
        given.pop("missing", None) == "median",
        given.pop("allow_card_numbers"),
    )
    if given.pop("ensemble") or keys:
        given.setdefault("method", "guided")
    elif given.keys() & {"method", "knn"}:
        raise FraudscoreError("--method and --knn need --ensemble")
    costs = Costs.given(given.pop("missed_cost", None), given.pop("decline_cost", None))
    if costs and "block_fpr" in given:
        raise FraudscoreError("costs set the block threshold, so they cannot go with --block-fpr")
    block = given.setdefault("block_fpr", min(Options.block_fpr, given.get("review_fpr", 1)))
    if given.setdefault("review_fpr", max(Options.review_fpr, block)) < block:
        raise FraudscoreError("--review-fpr must be at least --block-fpr")
    return choice, Options(costs=costs, **given)
