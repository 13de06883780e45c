"""A run of rows from a table, and the reading of its cells as numbers and labels."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.names import fold, listing, positions
from fraudscore.tables.sources import Source

UNNAMED = "Unnamed: "


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some rows of a table, which know their place in the file for the sake of error messages."""

    source: Source
    frame: pl.DataFrame
    lines: Ints  # (n,) where each row starts in the file, from 1

    def columns(self, names: Sequence[str]) -> pl.DataFrame:
        return self.frame[:, positions(names, self.frame.columns)]

    def error(self, row: int, column: str, problem: str) -> FraudscoreError:
        unit = "row" if self.source.format == "parquet" else "line"
        place = f"{self.source}, {unit} {self.lines[row]}, column {listing([column])}"
        return FraudscoreError(f"{place}: {problem}")

    def numbers(self, names: Sequence[str], *, blanks: Collection[str]) -> Floats:
        """(n, len(names)) finite values, with NaN for a blank in a column named in `blanks`."""
        cells = self.columns(names)
        for name, kind in cells.schema.items():
            if not (kind.is_numeric() or kind in (pl.String, pl.Boolean, pl.Null)):
                raise self.error(0, name, f"expected numbers, found {kind}")
        x: Floats = cells.cast(pl.Float64, strict=False).to_numpy(order="c", writable=True)
        if np.isfinite(x).all():
            return x
        faults = []
        for j in np.flatnonzero(~np.isfinite(x).all(axis=0)).tolist():
            column = cells.to_series(j)
            if column.dtype == pl.String:
                column = column.str.strip_chars().replace("", None)
            elif column.dtype.is_float() and self.source.format == "parquet":
                column = column.fill_nan(None)
            x[:, j] = column.cast(pl.Float64, strict=False).to_numpy()
            bad = ~np.isfinite(x[:, j]) & ~(column.is_null().to_numpy() & (names[j] in blanks))
            if bad.any():
                faults.append((row := int(bad.argmax()), j, column[row]))
        if faults:
            row, j, cell = min(faults)
            raise self.error(row, cells.columns[j], _not_a_number(cell))
        return x

    def labels(self, name: str) -> Flags:
        """(n,) whether each row is a fraud."""
        cells = self.columns([name]).to_series().cast(pl.String, strict=False)
        values = cells.cast(pl.Float64, strict=False)
        if values.has_nulls():
            words = cells.str.strip_chars(" \t'\"").str.to_lowercase()
            values = words.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
        numbers = values.to_numpy()
        if (unknown := (numbers != 0) & (numbers != 1)).any():
            row = int(unknown.argmax())
            found = listing([cells[row]]) if cells[row] else "an empty cell"
            raise self.error(
                row, cells.name, f"expected a label (0, 1, true or false), found {found}"
            )
        frauds: Flags = numbers == 1
        return frauds


def column_names(source: Source, header: Sequence[str]) -> list[str]:
    """Names without padding, none empty and no two alike."""
    names = [name.strip() or f"{UNNAMED}{i}" for i, name in enumerate(header)]
    seen: set[str] = set()
    for name in names:
        if fold(name) in seen:
            raise FraudscoreError(
                f"{source}: duplicate column name {listing([name])}; the header must name each "
                "column once, whatever the letter case"
            )
        seen.add(fold(name))
    return names


def _not_a_number(cell: object) -> str:
    if cell is None:
        return "the cell is empty; fill it, or use a model trained with --missing median"
    problem = f"expected a finite number, found {listing([str(cell)])}"
    if re.fullmatch(r"[-+]?[\d.]*,[\d.,]+([eE][-+]?\d+)?", str(cell)):
        problem += "; write a decimal point, not a decimal comma, and no thousands separator"
    return problem
