import os
from typing import Any

import joblib
import msgspec
import numpy as np
from mosec import Server, Worker

FEATURES = [f"V{i}" for i in range(1, 29)]
BATCH = int(os.environ["BATCH"])


class Scorer(Worker):
    def __init__(self) -> None:
        super().__init__()
        self.model = joblib.load(os.environ["QDA"])

    def deserialize(self, data: bytes) -> Any:
        return msgspec.json.decode(data)

    def serialize(self, data: Any) -> bytes:
        return msgspec.json.encode(data)

    def forward(self, data: Any) -> Any:
        x = np.array([[row[name] for name in FEATURES] for row in (data if BATCH > 1 else [data])])
        ratios = (self.model.decision_function(x) / np.log(2)).tolist()
        answers = [{"log2_ratio": ratio, "label": int(ratio >= 0)} for ratio in ratios]
        return answers if BATCH > 1 else answers[0]


if __name__ == "__main__":
    server = Server()
    server.append_worker(Scorer, max_batch_size=BATCH, max_wait_time=1)
    server.run()
