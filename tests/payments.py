"""Made-up raw payments, and a small model with a history that was trained on them."""

from functools import cache

from examples.simulate import simulate
from fraudscore.inputs import dataset
from fraudscore.inputs.description import Input, Inputs, Roles
from tests.support import trained

ROWS = simulate(cards=150, days=60, seed=1)
ROLES = Roles("payment", "amount", "is_fraud", keys=(("card",), ("merchant",)), label_delay=3.0)
KINDS = {
    "category": "category",
    "amount": "number",
    "card": "key",
    "merchant": "key",
    "time": "time",
}
INPUTS = Inputs(tuple(Input(*column) for column in KINDS.items()), ROLES)
OPTIONS = ["--label", "is_fraud", "--id", "payment", "--time", "time", "--amount", "amount"]
OPTIONS += ["--label-delay", "3"]


@cache
def history_model():
    return trained(dataset.of_frame(INPUTS, ROWS), method="guided", knn="off")
