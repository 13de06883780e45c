"""A decision as a row of the log, and the way back from that row to its inputs and reasons."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from fraudscore.answers import Answers, decide
from fraudscore.arrays import Floats, Seen
from fraudscore.inputs.description import Inputs
from fraudscore.log.schema import UNKNOWN, iso
from fraudscore.model import Model

Row = dict[str, Any]  # A row of `decisions`.


def rows_of(answers: Answers, ids: Iterable[Any], times: Iterable[int]) -> list[Row]:
    is_raw, seen = answers.model.inputs.is_raw, answers.seen
    columns = (
        ids,
        times,
        answers.decision.tolist(),
        answers.log2_ratio.tolist(),
        answers.amounts,
        blobs(answers.values),
        map(msgspec.json.encode, answers.sent) if is_raw else repeat(None),
        repeat(None) if seen is None else blobs(seen),
    )
    return [
        {
            "id": str(key),
            "time": time,
            "version": answers.model.version,
            "decision": decision,
            "log2_ratio": log2_ratio,
            "threshold": answers.threshold,
            "review_threshold": answers.review_threshold,
            "amount": amount,
            "features": values,
            "sent": sent,
            "seen": saw,
        }
        for key, time, decision, log2_ratio, amount, values, sent, saw in zip(
            *columns, strict=False
        )
    ]


def blobs(array: Any) -> list[bytes]:
    """The bytes of each item along the first axis."""
    size = math.prod(array.shape[1:]) * array.itemsize
    items: list[bytes] = np.frombuffer(array.tobytes(), f"V{size}").tolist()
    return items


def arrays_of(rows: Sequence[Any], inputs: Inputs) -> tuple[Floats, Seen | None]:
    """The values of one version's rows, and the history that each was scored on."""
    values = np.frombuffer(bytearray().join(row.features for row in rows), "<f8")
    seen = None
    if inputs.roles.keys:
        flat = np.frombuffer(bytearray().join(row.seen for row in rows), "<f4")
        seen = flat.reshape(len(rows), len(inputs.roles.keys), -1)
    return values.reshape(len(rows), -1), seen


def shown(row: Any, inputs: Inputs) -> dict[str, Any]:
    """A decision with its outcome, as the routes give it."""
    values = np.frombuffer(row.features, "<f8").tolist()
    cells = {n: None if math.isnan(v) else v for n, v in zip(inputs.names, values, strict=True)}
    sent = dict(zip(inputs.as_text, msgspec.json.decode(row.sent or b"[]"), strict=True))
    return (
        {
            "id": row.id,
            "time": iso(row.time),
            "model_version": row.version,
            "log2_ratio": row.log2_ratio,
            "threshold": row.threshold,
            "review_threshold": row.review_threshold,
            "decision": row.decision,
            "amount": row.amount,
            "fraud": None if row.outcome == UNKNOWN else bool(row.outcome),
            "features": {name: value for name, value in cells.items() if name not in sent},
        }
        | ({"inputs": cells | sent} if sent else {})
        | (_both(row) if row.trial_version else {})
    )


def _both(row: Any) -> dict[str, Any]:
    """What each model made of a payment in a trial."""
    names = {"model_version": "version", "log2_ratio": "log2_ratio", "decision": "decision"}
    return {
        side: {shown: getattr(row, f"{side}_{name}") for shown, name in names.items()}
        for side in ("live", "trial")
    }


def explained(row: Any, model: Model) -> dict[str, Any]:
    """The reasons behind a decision, from the model that made it."""
    values, seen = arrays_of([row], model.inputs)
    answers = decide(model, values, row.threshold, row.review_threshold, explain=True, seen=seen)
    answers.sent = [msgspec.json.decode(row.sent or b"[]")]
    (reasons,) = msgspec.to_builtins(answers.reasons)
    found = {"base": answers.base, "reasons": reasons}
    return found if seen is None else found | {"history": not np.isnan(seen).all()}
