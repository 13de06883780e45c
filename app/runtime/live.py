"""The live model as the service uses it: with its parser and the thresholds in force."""

from app.codecs.payments import Parser
from app.codecs.raw_payments import RawParser
from app.settings import Settings
from fraudscore.model import Model


class Live:
    """One model as it is served. A request reads one once, so all that it uses belongs together."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model = model
        self.parser = (RawParser if model.inputs.is_raw else Parser)(model.inputs)
        self.threshold = settings.overrides.get("threshold", model.threshold)
        self.review_threshold = settings.overrides.get("review_threshold", model.review_threshold)
