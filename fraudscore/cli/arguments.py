"""The command line's grammar. It imports nothing heavy, so that --help is quick."""

import argparse
import math
import os
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from fraudscore import __version__
from fraudscore.names import SETTLED_DAYS

METHODS = ("guided", "easy-ensemble", "rusboost", "underbagging", "undersampling")
_DATA = "CSV, TSV, Parquet or JSON Lines files (also .gz and .zip), or directories of them"
_MODEL = "an artifact file, a store (its live model), or a version in the store"
_URL = "sqlite:///PATH or postgresql://..."


def redact(text: str) -> str:
    """Hide the password of any URL."""
    return re.sub(
        r"(://[^\s:/@]*:)\S*@|(password=)[^\s&]*",
        lambda m: f"{m[1]}***@" if m[1] else f"{m[2]}***",
        text,
    )


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # Before Python 3.14, argparse takes -1e3 for an option, and thresholds are often negative.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        super().error(redact(message))


def build_parser() -> Parser:
    parser = Parser(prog="fraudscore", description="Train and serve fraud-scoring models.")
    parser.add_argument("--version", action="version", version=f"fraudscore {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, run, summary, define in (
        ("serve", "serve:serve", "serve a model over HTTP", _serve),
        ("train", "train:train", "fit and validate a model", _train),
        ("evaluate", "evaluate:evaluate", "measure a model on labelled rows", _evaluate),
        ("score", "score:score", "score files", _score),
        ("models", "models:models", "list, add, promote and roll back versions", _models),
        ("export", "log:export", "write logged transactions as a labelled table", _export),
        ("outcomes", "log:outcomes", "load a chargeback file into the decision log", _outcomes),
        ("purge", "log:purge", "delete old decisions", _purge),
    ):
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        command.set_defaults(run=run)
        define(command)
    return parser


def _serve(parser: Parser) -> None:
    parser.epilog = (
        "Each option is also a variable, FRAUDSCORE_<OPTION>. The secrets are variables only: "
        "FRAUDSCORE_API_KEY, FRAUDSCORE_ADMIN_TOKEN and FRAUDSCORE_REVIEW_TOKEN."
    )
    add = parser.add_argument
    add(
        "--models",
        metavar="PATH",
        type=_text,
        help="a store or one artifact (default: ./models, else pretrained)",
    )
    add("--host", help="default: 127.0.0.1")
    add("--port", type=int, help="default: 8000")
    add("--workers", type=int, help="processes (default: 1)")
    add(
        "--threshold",
        type=_finite,
        metavar="X",
        help="block at this log2 ratio, not at the model's",
    )
    add("--review-threshold", type=_finite, metavar="Y", help="review at this one")
    add("--database", metavar="URL", type=_text, help=f"log decisions to {_URL}")


def _train(parser: Parser) -> None:
    add = parser.add_argument
    _labelled_data(parser)
    place = parser.add_mutually_exclusive_group()
    place.add_argument(
        "--out", type=Path, metavar="FILE", help="write the artifact here, not to a store"
    )
    _store(place)
    add("--promote", action="store_true", help="make it live (a store's first artifact always is)")
    add("--features", type=_names, metavar="A,B,..|all", help="default: V1..V28")
    add(
        "--exclude",
        type=_names,
        action="extend",
        default=[],
        metavar="A,B,..",
        help="columns to leave out",
    )
    add("--missing", choices=["median"], help="fill blanks, in training and in scoring")
    add(
        "--shrinkage",
        type=_shrinkage,
        default="auto",
        metavar="S|auto",
        help="0 is the textbook model",
    )
    add("--ensemble", action="store_true", help="add a tree ensemble, which then decides")
    add("--method", choices=METHODS, help="of the ensemble (default: guided)")
    add(
        "--knn", type=_knn, metavar="K|auto|off", help="the ensemble's noise filter (default: auto)"
    )
    for name, default in (("block", 0.001), ("review", 0.01)):
        summary = f"share of legitimate rows at or above the {name} threshold (default: {default})"
        add(f"--{name}-fpr", type=_share, metavar="RATE", help=summary)
    add("--seed", type=_seed, default=0, help="default: 0")
    add("--credit", help=argparse.SUPPRESS)  # Marks the models that ship with the package.
    _scheduler(parser, "files, folds and members")


def _evaluate(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    _labelled_data(parser)
    parser.add_argument(
        "--against", metavar="MODEL", help="compare with this model on the same rows"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    _store(parser)


def _score(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("data", metavar="DATA", type=Path, nargs="+", help=_DATA)
    _table_output(parser)
    add(
        "--threshold",
        type=_finite,
        metavar="X",
        help="block at this log2 ratio, not at the model's",
    )
    add("--explain", action="store_true", help="add each feature's contribution")
    _store(parser)
    _scheduler(parser, "files")


def _models(parser: Parser) -> None:
    def common(command: Parser, default: Any) -> None:
        place = command.add_mutually_exclusive_group()
        place.add_argument(
            "--models",
            type=Path,
            metavar="DIR",
            default=default,
            help="the store (default: ./models)",
        )
        place.add_argument(
            "--url", default=default, help="a running service; needs FRAUDSCORE_ADMIN_TOKEN"
        )
        command.add_argument("--json", action="store_true", default=default, help="print JSON")

    def action(name: str, summary: str) -> Callable[..., Any]:
        command = actions.add_parser(name, help=summary, description=summary)
        common(command, argparse.SUPPRESS)  # They may stand before the action or after it.
        return command.add_argument

    common(parser, None)
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    force = "even if it needs features that the live model does not"
    action("list", "list the versions and the history")
    action("show", "show a version's figures")(
        "version", nargs="?", metavar="VERSION", help="default: the live one"
    )
    add = action("add", "add an artifact")
    add("file", type=Path, metavar="FILE")
    add("--promote", action="store_true", help="and make it live")
    add("--force", action="store_true", help=force)
    add = action("promote", "make a version live")
    add("version", metavar="VERSION")
    add("--force", action="store_true", help=force)
    action("rollback", "go back to the version that was live before")
    add = action("threshold", "promote a copy of the live model with new thresholds")
    add("--block", type=_finite, metavar="X")
    add("--review", type=_finite, metavar="Y")


def _export(parser: Parser) -> None:
    add = parser.add_argument
    _database(parser)
    _table_output(parser)
    summary = f"after this long, no chargeback means legitimate (default: {SETTLED_DAYS:g})"
    add("--settled", type=_days, default=SETTLED_DAYS, metavar="DAYS", help=summary)
    add(
        "--since",
        type=_moment,
        metavar="TIME",
        help="ISO 8601, included; UTC unless it has an offset",
    )
    add(
        "--label", default="Class", metavar="NAME", help="name of the label column (default: Class)"
    )
    add("--until", type=_moment, metavar="TIME", help="not included")
    add(
        "--blocked",
        choices=["drop", "paid"],
        help="what to do with blocked payments that have no outcome",
    )


def _outcomes(parser: Parser) -> None:
    summary = "a table with `id`, and `fraud` or `Class` unless every row is a fraud"
    parser.add_argument("data", metavar="FILE", type=Path, nargs="+", help=summary)
    parser.add_argument("--label", metavar="NAME", help="another column that says fraud or not")
    _database(parser)


def _purge(parser: Parser) -> None:
    parser.add_argument("--older-than", type=_days, required=True, metavar="DAYS")
    _database(parser)


def _labelled_data(parser: Parser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", type=Path, nargs="+", help=_DATA)
    add(
        "--label",
        default="Class",
        metavar="NAME",
        help="the column that is 1 for a fraud (default: Class)",
    )
    add(
        "--fraud-rate",
        type=_share,
        metavar="RATE",
        help="the real share of frauds, if DATA is down-sampled",
    )
    add("--report", type=Path, metavar="FILE.html", help="also write a page with plots")


def _table_output(parser: Parser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=".csv, .tsv or .parquet (default: CSV on standard output)",
    )


def _store(parser: Any) -> None:
    parser.add_argument("--models", type=Path, metavar="DIR", help="the store (default: ./models)")


def _database(parser: Parser) -> None:
    url = os.environ.get("FRAUDSCORE_DATABASE") or None
    summary = f"{_URL} (default: FRAUDSCORE_DATABASE)"
    parser.add_argument("--database", metavar="URL", default=url, required=not url, help=summary)


def _scheduler(parser: Parser, work: str) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help=f"spread {work} over this Dask cluster"
    )


def _value(
    expected: str, read: Callable[[str], Any], holds: Callable[[Any], Any], *words: str
) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if text in words:
            return text
        try:
            if holds(value := read(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, found {text!r}")

    return parse


_text = _value("a value", str, bool)
_finite = _value("a finite number", float, math.isfinite)
_share = _value("a share between 0 and 1, such as 0.001", float, lambda v: 1e-12 <= v < 1)
_shrinkage = _value("auto, or a number from 0 to 1", float, lambda v: 0 <= v <= 1, "auto")
_knn = _value("auto, off, or a whole number from 1", int, lambda v: v >= 1, "auto", "off")
_seed = _value("a whole number from 0", int, lambda v: 0 <= v < 2**63)
_days = _value("a number of days, 0 or more", float, lambda v: 0 <= v < math.inf)
_moment = _value(
    "a date or time such as 2027-01-31 or 2027-01-31T12:00Z", datetime.fromisoformat, bool
)
_names = _value("names with commas between", lambda text: [n.strip() for n in text.split(",")], all)
