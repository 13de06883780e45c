"""The live model as the service uses it: with its parser and the thresholds in force."""

from typing import Any

from app.codecs.payments import Parser
from app.settings import Settings
from fraudscore.model import Model


class Live:
    """A request reads one of these once, so its thresholds always belong to its model."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.parser = Parser(model)
        self._overrides = overrides(settings)
        self.threshold = self._overrides.get("threshold", model.threshold)
        self.review_threshold = self._overrides.get("review_threshold", model.review_threshold)

    def describe(self) -> dict[str, Any]:
        sources = {
            f"{name}_source": "setting" if name in self._overrides else "artifact"
            for name in ("threshold", "review_threshold")
        }
        return self.model.describe() | self._overrides | sources


def overrides(settings: Settings) -> dict[str, float]:
    return settings.model_dump(include={"threshold", "review_threshold"}, exclude_none=True)


def override_notes(model: Model, settings: Settings) -> list[str]:
    return [
        f"The server's setting FRAUDSCORE_{name.upper()} (--{name.replace('_', '-')}) of {value:g} "
        f"overrides this model's {name.replace('_', ' ')} of {getattr(model, name):g}."
        for name, value in overrides(settings).items()
    ]
