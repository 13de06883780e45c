"""FastAPI, pydantic and scikit-learn, the usual way; and the least that uvicorn can be asked."""

import os
from collections.abc import Callable
from typing import Any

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
def score(row: Transaction) -> Answer:
    return answers([row])[0]


@app.post("/score/async")
async def score_on_the_loop(row: Transaction) -> Answer:
    return answers([row])[0]


@app.post("/score/batch")
async def score_batch(rows: list[Transaction]) -> list[Answer]:
    return answers(rows)


async def empty(scope: Any, receive: Callable[..., Any], send: Callable[..., Any]) -> None:
    if scope["type"] == "http":
        await receive()
        await send(
            {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]}
        )
        await send({"type": "http.response.body", "body": b"{}"})
