import os

import bentoml
import joblib
import numpy as np

FEATURES = [f"V{i}" for i in range(1, 29)]


@bentoml.service(workers=1, logging={"access": {"enabled": False}}, metrics={"enabled": False})
class Scorer:
    def __init__(self) -> None:
        self.model = joblib.load(os.environ["QDA"])

    @bentoml.api
    async def score(self, row: dict[str, float]) -> dict[str, float]:
        ratio = float(
            self.model.decision_function([[row[name] for name in FEATURES]])[0] / np.log(2)
        )
        return {"log2_ratio": ratio, "label": int(ratio >= 0)}
