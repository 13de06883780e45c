"""Reading and scoring the labelled rows on which models are evaluated."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from fraudscore.arrays import Flags, Floats
from fraudscore.errors import FraudscoreError
from fraudscore.inputs import dataset, times
from fraudscore.inputs.dataset import Dataset
from fraudscore.inputs.names import fold, has
from fraudscore.model import Model
from fraudscore.tables.reader import Table


def scored(
    models: Sequence[Model],
    tables: Sequence[Table],
    label: str | None,
    fraud_values: tuple[str, ...],
    since: datetime | None,
) -> tuple[list[Dataset], list[Floats]]:
    """The same rows as each model reads them, and each model's scores.

    The label is the one that the first model was trained on or, where the table lacks it, `Class`.
    """
    roles = models[0].inputs.roles
    label = label or (roles.label if has(tables[0].schema, roles.label) else "Class")
    fraud_values = fraud_values or (roles.fraud_values if fold(label) == fold(roles.label) else ())
    read: list[Dataset] = []
    for model in models:
        own = replace(model.inputs.roles, label=label, fraud_values=fraud_values)
        inputs = replace(model.inputs, roles=own)
        is_same = read and read[0].inputs == inputs
        read.append(read[0] if is_same else dataset.read_labelled(tables, inputs, amounts=True))

    rows: slice | Flags = slice(None)
    if since:
        timed = next((data for data in read if data.inputs.time is not None), read[0])
        if not (rows := timed.time >= times.from_datetime(since)).any():
            raise FraudscoreError(
                f"no row is as late as --since; the last is from {times.as_text(timed.time.max())}"
            )
        dataset.check_classes(timed.take(rows))
    scores = []
    for model, data in zip(models, read, strict=True):
        seen = data.history()
        scores.append(
            model.score_in_slices(data.values[rows], None if seen is None else seen[rows])
        )
    return [data.take(rows) for data in read], scores
