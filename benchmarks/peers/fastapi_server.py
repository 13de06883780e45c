"""FastAPI, pydantic and scikit-learn, the usual way."""

import os

import joblib
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel, create_model

FEATURES = [f"V{i}" for i in range(1, 29)]
Transaction = create_model("Transaction", **dict.fromkeys(FEATURES, (float, ...)))
model = joblib.load(os.environ["QDA"])
app = FastAPI()


class Answer(BaseModel):
    log2_ratio: float
    label: int


def answers(rows: list[Transaction]) -> list[Answer]:
    x = np.array([[getattr(row, name) for name in FEATURES] for row in rows])
    ratios = (model.decision_function(x) / np.log(2)).tolist()
    return [Answer(log2_ratio=ratio, label=ratio >= 0) for ratio in ratios]


@app.post("/score")
async def score(row: Transaction) -> Answer:  # Quicker than on FastAPI's threads.
    return answers([row])[0]


@app.post("/score/batch")
async def score_batch(rows: list[Transaction]) -> list[Answer]:
    return answers(rows)
