"""The columns of an export, which may hold the payments of versions with different inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from fraudscore.inputs.description import NUMERIC, Inputs, Roles
from fraudscore.inputs.names import LEFT_OUT, REPORTED, fold, positions
from fraudscore.log.rows import arrays_of
from fraudscore.log.schema import FRAUD, iso


class Layout:
    """Names the columns as the newest version's training file did.

    An input that some version did not read is blank in that version's rows.
    """

    def __init__(self, inputs: Mapping[str, Inputs], label: str | None, mark: str | None) -> None:
        """`inputs` are by version, oldest first."""
        self._inputs, self._mark = inputs, mark
        newest = next(reversed([*inputs.values()]), None)
        self._roles = roles = newest.roles if newest else Roles()
        is_raw = bool(newest and newest.is_raw)
        self._label = label or (roles.label if is_raw or roles.fraud_values else Roles().label)
        self._names = {fold(name): name for each in inputs.values() for name in each.names}
        self._names.pop(fold(roles.amount), None)
        self._names[fold(roles.amount)] = roles.amount
        texts = {fold(name) for each in inputs.values() for name in each.as_text}
        kinds: list[tuple[str, Any]] = [
            (name, pl.String if key in texts else pl.Float64) for key, name in self._names.items()
        ]
        kinds = [
            (roles.id, pl.String),
            *kinds,
            (self._label, pl.String if roles.fraud_values else pl.Int64),
        ]
        self._reported = roles.reported or REPORTED if newest and newest.time is not None else None
        kinds += [(self._reported, pl.String)] if self._reported else []
        kinds += [(mark, pl.Int64 if mark == LEFT_OUT else pl.Float64)] if mark else []
        names = [name for name, _ in kinds]
        positions(names, names)  # Refuses a name that is taken.
        self.schema = pl.Schema(kinds)

    def frame(self, kept: Sequence[Sequence[Any]]) -> pl.DataFrame:
        """The exported table for some rows of the log, each given with its label and its mark."""
        rows, labels, marks = zip(*kept, strict=True)
        roles, frauds = self._roles, np.array(labels) == FRAUD
        columns = [pl.Series(roles.id, [row.id for row in rows]), pl.Series(self._label, labels)]
        if roles.fraud_values:
            other = "1" if "0" in roles.fraud_values else "0"
            columns[1] = pl.Series(self._label, np.where(frauds, roles.fraud_values[0], other))
        if self._reported:
            times = [iso(row.reported) if row.outcome == FRAUD else None for row in rows]
            columns.append(pl.Series(self._reported, times, pl.String))
        if self._mark:
            cells = pl.Series(self._mark, marks, self.schema[self._mark])
            columns.append(cells.fill_null(0) if self._mark == LEFT_OUT else cells)

        versions = [row.read_by for row in rows]
        parts = []
        for version in set(versions):
            chosen = [i for i, each in enumerate(versions) if each == version]
            parts.append(
                self._cells([rows[i] for i in chosen], self._inputs[version]).with_columns(
                    pl.Series("", chosen)
                )
            )
        whole = pl.concat(parts).sort("").with_columns(columns)
        return pl.DataFrame([whole[name] for name in self.schema])

    def _cells(self, rows: Sequence[Any], inputs: Inputs) -> pl.DataFrame:
        values, _ = arrays_of(rows, inputs)
        cells = {
            fold(self._roles.amount): pl.Series([row.amount for row in rows], dtype=pl.Float64)
        }
        for j in inputs.of_kind(*NUMERIC):
            cells[fold(inputs.names[j])] = pl.Series(values[:, j], nan_to_null=True)
        if inputs.is_raw:
            sent = msgspec.json.decode(b"[%b]" % b",".join(row.sent for row in rows))
            for name, column in zip(inputs.as_text, zip(*sent, strict=True), strict=True):
                texts = [None if cell is None else str(cell) for cell in column]
                cells[fold(name)] = pl.Series(texts, dtype=pl.String)
        blank = pl.repeat(None, len(rows), eager=True)
        return pl.DataFrame(
            {
                name: cells.get(key, blank).cast(self.schema[name])
                for key, name in self._names.items()
            }
        )
