"""The live model as the service uses it: with its parser and the thresholds in force."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from app.codecs.payments import Parser
from app.codecs.raw_payments import RawParser
from app.runtime.overrides import thresholds_in_force
from app.settings import Settings
from fraudscore.model import Model
from fraudscore.store.pointer import Trial

if TYPE_CHECKING:
    from app.runtime.judging.live_trial import LiveTrial


class Live:
    """The live model with its parser, its thresholds and any trial.

    A request takes one `Live` at its start and uses no other, so a swap cannot mix two models.
    """

    def __init__(self, model: Model, settings: Settings, trial: LiveTrial | None = None) -> None:
        self.model, self.trial = model, trial
        self.parser = (RawParser if model.inputs.is_raw else Parser)(model.inputs)
        self.threshold, self.review_threshold = thresholds_in_force(model, settings.overrides)

    @property
    def versions(self) -> tuple[str, Trial | None]:
        """The live version and the trial, as the pointer names them."""
        return self.model.version, self.trial.named if self.trial else None

    @cached_property
    def alone(self) -> Self:
        """A copy for requests that name the live version. A trial scores them but decides none."""
        alone = copy(self)
        alone.trial = self.trial and replace(self.trial, share=0.0)
        return alone
