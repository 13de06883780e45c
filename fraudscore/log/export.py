"""Exporting logged payments as a labelled table, for `train` and `evaluate`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
import sqlalchemy as sa

from fraudscore.errors import RefusedError
from fraudscore.inputs.names import fold, positions
from fraudscore.log.database import Database
from fraudscore.log.reading import Window, inputs_of
from fraudscore.log.schema import FRAUD, UNKNOWN, decisions, is_latest, payments
from fraudscore.log.truth import days_ago, truth
from fraudscore.tables import writer


def export(
    database: Database,
    out: Path | None,
    window: Window,
    settled_days: float,
    blocked: Literal["drop", "paid"] | None,
    label_name: str,
) -> Counter[str]:
    """Write the payments whose truth is known, oldest first, and count those in and out."""
    settled, tally = days_ago(settled_days), Counter[str]()
    with database.transaction() as connection:
        if blocked is None:
            _refuse_unresolved(connection, window)
        used = connection.scalars(
            sa.select(payments.c.version).where(window.holds(payments)).distinct()
        )
        layouts = inputs_of(connection, used.all())
        # A feature that some version did not have is blank in that version's rows.
        columns = {
            fold(name): name for version in sorted(layouts) for name in layouts[version].names
        }
        columns.pop("amount", None)
        place = {key: j for j, key in enumerate([*columns, "amount"])}
        places = {
            version: [place[fold(name)] for name in inputs.names]
            for version, inputs in layouts.items()
        }
        numbers = [*columns.values(), "Amount"]
        positions([label_name], ["id", *numbers, label_name])  # Refuses a name that is taken.
        tally["layouts"] = len({frozenset(at) for at in places.values()})

        wanted = (
            decisions.c[name]
            for name in ("id", "time", "version", "decision", "amount", "features")
        )
        query: Any = sa.select(*wanted, payments.c.outcome).join(payments, is_latest)
        query = query.where(window.holds(decisions)).order_by(decisions.c.time)

        def frames() -> Iterator[pl.DataFrame]:
            result: Any = connection.execution_options(yield_per=10_000).execute(query)
            for rows in result.partitions():
                kept = []
                for key, time, version, decision, amount, features, outcome in rows:
                    label = truth(
                        decision, outcome, settled=time < settled, blocked_paid=blocked == "paid"
                    )
                    if label != UNKNOWN:
                        kept.append((key, version, amount, features, label))
                        tally["frauds" if label == FRAUD else "legitimate"] += 1
                    else:
                        tally[
                            "blocked" if decision == "block" and blocked != "paid" else "unsettled"
                        ] += 1
                if kept:
                    yield _frame(kept, numbers, places, label_name)

        schema = pl.Schema(
            {"id": pl.String, **dict.fromkeys(numbers, pl.Float64), label_name: pl.Int64}
        )
        writer.write(frames(), schema, out)
    return tally


def _refuse_unresolved(connection: sa.Connection, window: Window) -> None:
    unresolved = (payments.c.decision == "block") & (payments.c.outcome == UNKNOWN)
    if count := connection.scalar(
        sa.select(sa.func.count()).where(unresolved, window.holds(payments))
    ):
        raise RefusedError(
            f"{count:,} blocked payments have no outcome. A blocked payment brings no chargeback, "
            "so its truth is unknown; these rows hold the live model's catches and its false "
            "alarms, and without them the next model would learn only from its misses. Give them "
            "outcomes, or choose --blocked drop (leave them out) or --blocked paid (they went "
            "through anyway, so no chargeback means legitimate)"
        )


def _frame(
    rows: Sequence[tuple[Any, ...]],
    numbers: list[str],
    places: dict[str, list[int]],
    label_name: str,
) -> pl.DataFrame:
    ids, versions, amounts, features, labels = zip(*rows, strict=True)
    x = np.full((len(rows), len(numbers)), np.nan)
    x[:, -1] = np.array(amounts, np.float64)
    for version in set(versions):
        chosen = [i for i, v in enumerate(versions) if v == version]
        values = np.frombuffer(b"".join([features[i] for i in chosen]), "<f8")
        x[np.ix_(chosen, places[version])] = values.reshape(len(chosen), -1)
    frame = pl.DataFrame(x, numbers, orient="row").fill_nan(None)
    return pl.DataFrame([pl.Series("id", ids), *frame, pl.Series(label_name, labels)])
