"""The usual stack: an async FastAPI route, the Handbook's windows in Redis, and XGBoost's trees.

fraudscore's own scorer runs the trees, so that the model's library is not what is measured.
"""

import math
import os
from datetime import datetime
from itertools import count

import numpy as np
import redis.asyncio as redis
from fastapi import FastAPI
from pydantic import BaseModel

from fraudscore.scorers.trees import Trees

DAY, SPANS = 86_400, (1, 7, 30)

app, ids = FastAPI(), count()
store = redis.Redis(host="127.0.0.1", port=int(os.environ["REDIS_PORT"]))
trees = Trees(**np.load(os.environ["TREES"]))


class Payment(BaseModel):
    TX_DATETIME: datetime
    CUSTOMER_ID: int
    TERMINAL_ID: int
    TX_AMOUNT: float


@app.post("/score")
async def score(payment: Payment) -> dict[str, float]:
    moment, key = payment.TX_DATETIME, next(ids)
    now, card, merchant = moment.timestamp(), f"c{payment.CUSTOMER_ID}", f"m{payment.TERMINAL_ID}"
    pipeline = store.pipeline(transaction=False)
    pipeline.zadd(card, {f"{key}:{payment.TX_AMOUNT}": now}).zadd(merchant, {key: now})
    pipeline.zrangebyscore(card, now - 30 * DAY, now, withscores=True)
    for days in SPANS:
        for name in (merchant, f"frauds:{merchant}"):
            pipeline.zcount(name, now - (days + 7) * DAY, now - 7 * DAY)
    _, _, past, *counts = await pipeline.execute()
    row = [payment.TX_AMOUNT, moment.hour, moment.weekday()]
    for i, days in enumerate(SPANS):
        amounts = [float(entry.partition(b":")[2]) for entry, at in past if at > now - days * DAY]
        paid, frauds = counts[2 * i : 2 * i + 2]
        row += [len(amounts), sum(amounts) / len(amounts), paid, frauds / max(paid, 1)]
    return {"probability": 1 / (1 + math.exp(-trees.score(np.array([row]))[0]))}
