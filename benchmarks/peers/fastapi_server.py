"""FastAPI and pydantic, the usual way, with fraudscore's own scorer."""

import os
from operator import attrgetter

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel, create_model

import fraudscore

FEATURES = [f"V{i}" for i in range(1, 29)]
Transaction = create_model("Transaction", **dict.fromkeys(FEATURES, (float, ...)))
model = fraudscore.load(os.environ["MODEL"])
app, values = FastAPI(), attrgetter(*FEATURES)


class Answer(BaseModel):
    log2_ratio: float
    label: int


def answers(rows: list[Transaction]) -> list[Answer]:
    ratios = model.score_in_slices(np.array(list(map(values, rows)))).tolist()
    return [Answer(log2_ratio=ratio, label=ratio >= model.threshold) for ratio in ratios]


@app.post("/score")
async def score(row: Transaction) -> Answer:  # Quicker than on FastAPI's threads.
    return answers([row])[0]


@app.post("/score/batch")
async def score_batch(rows: list[Transaction]) -> list[Answer]:
    return answers(rows)
