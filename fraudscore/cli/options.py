"""What the commands share: the types of their values, common options, and printing to stderr."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from fraudscore.store.files import is_bucket


def note(text: str) -> None:
    """Say something that is not the command's result."""
    print(text, file=sys.stderr, flush=True)


class Value(click.ParamType[Any]):
    """A type of value: how to read it, what must hold of it, and the words that it also takes."""

    def __init__(
        self,
        name: str,
        expected: str,
        read: Callable[[str], Any],
        holds: Callable[[Any], Any],
        *words: str,
    ) -> None:
        self.name, self._expected = name, expected
        self._read, self._holds, self._words = read, holds, words

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in self._words:
            return value
        with suppress(ValueError):
            if self._holds(result := self._read(value)):
                return result
        raise click.BadParameter(f"expected {self._expected}, found {value!r}")


def _cost(text: str) -> tuple[float, float]:
    terms = [term.strip() for term in text.split("+")]
    fee = sum(float(term) for term in terms if not term.endswith("%"))
    share = sum(float(term[:-1]) / 100 for term in terms if term.endswith("%"))
    if not (0 <= fee < math.inf and 0 <= share < math.inf):
        raise ValueError
    return float(fee), float(share)


def _is_store(text: str) -> bool:
    return bool(text) and ("://" not in text or is_bucket(text))


TEXT = Value("text", "a value", str, bool)
FINITE = Value("x", "a finite number", float, math.isfinite)
SHARE = Value("rate", "a share between 0 and 1, such as 0.001", float, lambda v: 1e-12 <= v < 1)
SHRINKAGE = Value("s|auto", "auto, or a number from 0 to 1", float, lambda v: 0 <= v <= 1, "auto")
KNN = Value("k", "auto, off, or a whole number from 1", int, lambda v: v >= 1, "auto", "off")
DAYS = Value("days", "a number of days, 0 or more", float, lambda v: 0 <= v < math.inf)
TIME = Value("time", "a time such as 2027-01-31 or 2027-01-31T12:00Z", datetime.fromisoformat, bool)
NAMES = Value("a,b", "names with commas between", lambda v: [*map(str.strip, v.split(","))], all)
COST = Value("fee+share%", "a fee, a share of the amount, or both, as in 15+100%", _cost, any)
STORE = Value("store", "a path or s3://BUCKET/PREFIX", str, _is_store)
PATH = click.Path(path_type=Path, readable=False)
DATABASE_URL = "sqlite:///PATH or postgresql://..."

model = click.argument("model", type=click.Path(readable=False))
data = click.argument("data", type=PATH, nargs=-1, required=True)
label = click.option("--label", default="Class", help="The column that is 1 for a fraud (Class).")
fraud_value = click.option(
    "--fraud-value",
    "fraud_values",
    type=NAMES,
    callback=lambda _context, _option, values: tuple(values or ()),
    help="The label's values that mean fraud. Any other is legitimate.",
)
fraud_rate = click.option(
    "--fraud-rate", type=SHARE, help="The real share of frauds, if DATA is down-sampled."
)
missed_cost = click.option("--missed-cost", type=COST, help="What a missed fraud costs: 15+100%.")
decline_cost = click.option("--decline-cost", type=COST, help="What a wrong decline costs: 5+10%.")
since = click.option(
    "--since",
    type=TIME,
    help="Keep the rows from this time on. Earlier ones only fill the history.",
)
report = click.option("--report", type=PATH, help="Also write an HTML page with plots.")
out = click.option("--out", type=PATH, help="A .csv, .tsv or .parquet file (standard output).")
store = click.option("--models", type=STORE, help="A directory or s3://BUCKET/PREFIX (./models).")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
threshold = click.option("--threshold", type=FINITE, help="Block at this log2 ratio.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Spread work over a Dask cluster.")
database = click.option(
    "--database", envvar="FRAUDSCORE_DATABASE", show_envvar=True, required=True, help=DATABASE_URL
)
