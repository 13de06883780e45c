"""The model on trial as the service holds it, beside the live one."""

from dataclasses import dataclass
from typing import Self

from msgspec import structs

from app.runtime.overrides import thresholds_beside
from app.settings import Settings
from fraudscore.inputs.conversion import Conversion, key_places, missing_keys
from fraudscore.inputs.description import Input, Inputs
from fraudscore.inputs.names import fold
from fraudscore.model import Model
from fraudscore.store.pointer import Trial
from fraudscore.trials.contender import Contender


class Plan:
    """How a trial reads the payments that were parsed for the live model."""

    def __init__(self, live: Inputs, trial: Inputs) -> None:
        self.conversion = Conversion(live, trial)
        self.counted = _with_keys_of(trial, live)  # The history is counted for both models' keys.
        self.counting = Conversion(live, self.counted)
        self.keys = key_places(self.counted, trial)
        self.has_failed = False  # So that a trial that cannot score is reported only once.


@dataclass(frozen=True)
class LiveTrial(Contender):
    """The model on trial, with the share that it decides. Its `columns` are the live model's."""

    share: float
    plan: Plan

    @classmethod
    def beside(cls, live: Model, model: Model, share: float, settings: Settings) -> Self:
        thresholds, _ = thresholds_beside(live, model, settings)
        return cls(model.taking(live.columns), *thresholds, share, Plan(live.inputs, model.inputs))

    @property
    def named(self) -> Trial:
        """This trial as the pointer names it."""
        return Trial(self.model.version, self.share)


def _with_keys_of(trial: Inputs, live: Inputs) -> Inputs:
    """The live model's inputs, with the trial's other keys after its own."""
    amount = (live if live.roles.keys else trial).roles.amount
    names = {fold(name): name for name in live.names if fold(name) != fold(amount)}
    others = [
        tuple(names[fold(part)] for part in key)
        for key in missing_keys(live, trial)
        if all(fold(part) in names for part in key)  # An amount is no key.
    ]
    if not others:
        return live
    parts = {part for key in others for part in key}
    columns = tuple(Input(c.name, "key") if c.name in parts else c for c in live.columns)
    keys = (*live.roles.keys, *others)
    return Inputs(columns, structs.replace(live.roles, keys=keys, amount=amount))
