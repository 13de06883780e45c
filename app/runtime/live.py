"""The live model as the service uses it: with its parser and the thresholds in force."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from app.codecs.payments import Parser
from app.codecs.raw_payments import RawParser
from app.runtime.overrides import trial_overrides
from app.settings import Settings
from fraudscore.model import Model
from fraudscore.store.pointer import Trial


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
        return cls(model.taking(live.columns), share, *thresholds_in_force(model, overrides))


class Live:
    """One model as it is served. A request reads one once, so all that it uses belongs together."""

    def __init__(self, model: Model, settings: Settings, trial: LiveTrial | None = None) -> None:
        self.model, self.trial = model, trial
        self.parser = (RawParser if model.inputs.is_raw else Parser)(model.inputs)
        self.threshold, self.review_threshold = thresholds_in_force(model, settings.overrides)

    @property
    def versions(self) -> tuple[str, Trial | None]:
        """The live version and the trial, as the pointer names them."""
        return self.model.version, named(self.trial)

    @cached_property
    def alone(self) -> Self:
        """For a request that names the live version. A trial scores it, but has no share."""
        alone = copy(self)
        alone.trial = self.trial and replace(self.trial, share=0.0)
        return alone


def named(trial: LiveTrial | None) -> Trial | None:
    """A trial as the pointer names it."""
    return Trial(trial.model.version, trial.share) if trial else None


def thresholds_in_force(model: Model, overrides: dict[str, float]) -> tuple[float, float]:
    block = overrides.get("threshold", model.threshold)
    return block, overrides.get("review_threshold", model.review_threshold)
