"""The live model as the service uses it: with its parser and the thresholds in force."""

from dataclasses import dataclass
from typing import Self

from app.codecs.payments import Parser
from app.codecs.raw_payments import RawParser
from app.runtime.overrides import trial_overrides
from app.settings import Settings
from fraudscore.model import Model


@dataclass(frozen=True)
class LiveTrial:
    """The model on trial as it is served. Its `columns` are those of the live model."""

    model: Model
    share: float
    threshold: float
    review_threshold: float

    @classmethod
    def beside(cls, live: Model, model: Model, share: float, settings: Settings) -> Self:
        overrides = trial_overrides(live, model, settings)
        return cls(model.taking(live.columns), share, *_thresholds(model, overrides))


class Live:
    """One model as it is served. A request reads one once, so all that it uses belongs together."""

    def __init__(self, model: Model, settings: Settings, trial: LiveTrial | None = None) -> None:
        self.model, self.trial = model, trial
        self.parser = (RawParser if model.inputs.is_raw else Parser)(model.inputs)
        self.threshold, self.review_threshold = _thresholds(model, settings.overrides)


def _thresholds(model: Model, overrides: dict[str, float]) -> tuple[float, float]:
    block = overrides.get("threshold", model.threshold)
    return block, overrides.get("review_threshold", model.review_threshold)
