"""Measuring the drift of the newest logged payments."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from fraudscore import drift
from fraudscore.log.database import Database
from fraudscore.log.reading import Window, newest_scored
from fraudscore.log.rows import arrays_of
from fraudscore.log.schema import versions
from fraudscore.log.versions import inputs_of, model_of

TOO_FEW = "too few rows"


def measure_drift(database: Database, window: Window) -> dict[str, Any]:
    """The newest rows of the window's version, against that version's reference histograms."""
    version = str(window.version)
    with database.transaction() as connection:
        rows = newest_scored(connection, window, drift.ROWS)
        result = {"version": version, "rows": len(rows), "alert_level": drift.ALERT}
        if len(rows) < drift.MIN_ROWS:
            nothing: dict[str, Any] = {
                "score": None,
                "score_level": None,
                "features": {},
                "levels": {},
            }
            return result | nothing | {"status": TOO_FEW, "drifted": []}
        inputs, model = inputs_of(connection, [version])[version], model_of(connection, version)
        stored = sa.select(versions.c.edges, versions.c.shares).where(versions.c.version == version)
        reference = (
            model.reference
            if model
            else drift.Reference(*map(np.array, connection.execute(stored).one()))
        )

    values, seen = arrays_of(rows, inputs)
    features = model.features_of(values, seen) if model else inputs.filled(values)
    *indices, score = reference.drift(
        np.column_stack([features, [r.log2_ratio for r in rows]])
    ).tolist()
    *levels, score_level = (
        [drift.ALERT] * (len(indices) + 1)
        if reference.levels is None
        else reference.levels.tolist()
    )
    blanks = reference.blank_drift(
        model.encoder.unknown_as_blank(values) if model and model.encoder else values
    )

    # A name can have several indices: a category has two features, and any input can go blank.
    found = [*zip(model.feature_names if model else inputs.names, indices, levels, strict=True)]
    found += [
        (c.name, index, drift.ALERT)
        for c, index in zip(inputs.columns, blanks.tolist(), strict=True)
        if c.accepts_blanks
    ]
    unwatched = model.encoder.unwatched if model and model.encoder else set()
    worst: dict[str, tuple[float, float]] = {}
    for name, index, level in found:
        if name not in unwatched and (name not in worst or index / level > np.divide(*worst[name])):
            worst[name] = index, level
    drifted = sorted(
        (n for n, (index, level) in worst.items() if index >= level),
        key=lambda n: -np.divide(*worst[n]),
    )
    return result | {
        "status": "drift" if drifted or score >= score_level else "ok",
        "score": score,
        "score_level": score_level,
        "features": {name: index for name, (index, _) in worst.items()},
        "levels": {name: level for name, (_, level) in worst.items()},
        "drifted": drifted,
    }
