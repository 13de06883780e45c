"""Measuring the drift of the newest logged payments."""

from typing import Any

import numpy as np
import sqlalchemy as sa

from fraudscore import drift
from fraudscore.log.database import Database
from fraudscore.log.reading import Window, inputs_of, newest
from fraudscore.log.schema import versions

DRIFT_ROWS = 2000
TOO_FEW = "too few rows"


def measure_drift(database: Database, window: Window) -> dict[str, Any]:
    """The newest rows of the window's version, against that version's reference histograms."""
    with database.transaction() as connection:
        rows = newest(connection, window, DRIFT_ROWS)
        result = {"version": window.version, "rows": len(rows), "alert_level": drift.ALERT}
        if len(rows) < drift.MIN_ROWS:
            return result | {"status": TOO_FEW, "score": None, "features": {}, "drifted": []}
        model = connection.execute(
            sa.select(versions).where(versions.c.version == window.version)
        ).one()
        inputs = inputs_of(connection, [model.version])[model.version]
    values = np.frombuffer(b"".join(row.features for row in rows), "<f8").reshape(len(rows), -1)
    reference = drift.Reference(np.array(model.edges), np.array(model.shares))
    *indices, score = reference.drift(
        np.column_stack([inputs.filled(values), [row.log2_ratio for row in rows]])
    ).tolist()
    features = dict(zip(inputs.names, indices, strict=True))
    drifted = sorted(
        (n for n in features if features[n] >= drift.ALERT), key=lambda n: -features[n]
    )
    status = "drift" if drifted or score >= drift.ALERT else "ok"
    return result | {"status": status, "score": score, "features": features, "drifted": drifted}
