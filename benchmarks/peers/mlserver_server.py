"""A custom runtime for MLServer with fraudscore's own scorer, so that only the servers differ."""

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse

import fraudscore


class Scorer(MLModel):
    async def load(self) -> bool:
        self.model = fraudscore.load(self.settings.parameters.uri)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        """It gives only the score, where fraudscore also gives a label and a probability."""
        ratios = self.model.score_in_slices(NumpyCodec.decode_input(payload.inputs[0]))
        output = NumpyCodec.encode_output("log2_ratio", ratios)
        return InferenceResponse(model_name=self.name, outputs=[output])
