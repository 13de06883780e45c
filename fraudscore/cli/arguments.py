"""The command line's grammar. It imports nothing heavy, so that --help is quick."""

import argparse
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from fraudscore import __version__
from fraudscore.cli import values
from fraudscore.inputs.names import SETTLED_DAYS

METHODS = ("guided", "easy-ensemble", "rusboost", "underbagging", "undersampling")
_DATA = "CSV, TSV, Parquet or JSON Lines files (also .gz and .zip), or directories of them"
_MODEL = "an artifact file, a store (its live model), or a version in the store"
_OUT = ".csv, .tsv or .parquet (default: CSV on standard output)"
_THRESHOLD = "block at this log2 ratio, not at the model's"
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
    add = _options(parser)
    add(
        "--models PATH", "a store or one artifact (default: ./models, else pretrained)", values.text
    )
    add("--host HOST", "default: 127.0.0.1")
    add("--port PORT", "default: 8000", int)
    add("--workers WORKERS", "processes (default: 1)", int)
    add("--threshold X", _THRESHOLD, values.finite)
    add("--review-threshold Y", "review at this one", values.finite)
    add("--database URL", f"log decisions to {_URL}", values.text)


def _train(parser: Parser) -> None:
    add = _options(parser)
    _labelled_data(parser)
    place = parser.add_mutually_exclusive_group()
    _options(place)("--out FILE", "write the artifact here, not to a store", Path)
    _store(place)
    add("--promote", "make it live (a store's first artifact always is)")
    add("--features A,B,..|all", "default: V1..V28", values.names)
    add("--exclude A,B,..", "columns to leave out", values.names, action="extend", default=[])
    add("--missing median", "fill blanks, in training and in scoring", choices=["median"])
    add("--shrinkage S|auto", "0 is the textbook model", values.shrinkage, default="auto")
    add("--ensemble", "add a tree ensemble, which then decides")
    add(f"--method {'|'.join(METHODS)}", "of the ensemble (default: guided)", choices=METHODS)
    add("--knn K|auto|off", "the ensemble's noise filter (default: auto)", values.knn)
    for name, default in (("block", 0.001), ("review", 0.01)):
        summary = f"share of legitimate rows at or above the {name} threshold (default: {default})"
        add(f"--{name}-fpr RATE", summary, values.share)
    add("--seed SEED", "default: 0", values.seed, default=0)
    add("--credit TEXT", argparse.SUPPRESS)  # Marks the models that ship with the package.
    add("--scheduler ADDRESS", "spread files, folds and members over this Dask cluster")


def _evaluate(parser: Parser) -> None:
    add = _options(parser)
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    _labelled_data(parser)
    add("--against MODEL", "compare with this model on the same rows")
    add("--json", "print the figures as JSON")
    _store(parser)


def _score(parser: Parser) -> None:
    add = _options(parser)
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("data", metavar="DATA", type=Path, nargs="+", help=_DATA)
    add("--out FILE", _OUT, Path)
    add("--threshold X", _THRESHOLD, values.finite)
    add("--explain", "add each feature's contribution")
    _store(parser)
    add("--scheduler ADDRESS", "spread files over this Dask cluster")


def _models(parser: Parser) -> None:
    def common(command: Parser, default: Any) -> None:
        place = command.add_mutually_exclusive_group()
        _store(place, default=default)
        summary = "a running service; needs FRAUDSCORE_ADMIN_TOKEN"
        _options(place)("--url URL", summary, default=default)
        _options(command)("--json", "print JSON", default=default)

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
    add("--block", type=values.finite, metavar="X")
    add("--review", type=values.finite, metavar="Y")


def _export(parser: Parser) -> None:
    add = _options(parser)
    _database(parser)
    add("--out FILE", _OUT, Path)
    summary = f"after this long, no chargeback means legitimate (default: {SETTLED_DAYS:g})"
    add("--settled DAYS", summary, values.days, default=SETTLED_DAYS)
    add("--since TIME", "ISO 8601, included; UTC unless it has an offset", values.moment)
    add("--until TIME", "not included", values.moment)
    add("--label NAME", "name of the label column (default: Class)", default="Class")
    summary = "what to do with blocked payments that have no outcome"
    add("--blocked drop|paid", summary, choices=["drop", "paid"])


def _outcomes(parser: Parser) -> None:
    summary = "a table with `id`, and `fraud` or `Class` unless every row is a fraud"
    parser.add_argument("data", metavar="FILE", type=Path, nargs="+", help=summary)
    parser.add_argument("--label", metavar="NAME", help="another column that says fraud or not")
    _database(parser)


def _purge(parser: Parser) -> None:
    parser.add_argument("--older-than", type=values.days, required=True, metavar="DAYS")
    _database(parser)


def _labelled_data(parser: Parser) -> None:
    add = _options(parser)
    parser.add_argument("data", metavar="DATA", type=Path, nargs="+", help=_DATA)
    add("--label NAME", "the column that is 1 for a fraud (default: Class)", default="Class")
    add("--fraud-rate RATE", "the real share of frauds, if DATA is down-sampled", values.share)
    add("--report FILE.html", "also write a page with plots", Path)


def _store(parser: Any, **more: Any) -> None:
    _options(parser)("--models DIR", "the store (default: ./models)", Path, **more)


def _database(parser: Parser) -> None:
    url = os.environ.get("FRAUDSCORE_DATABASE") or None
    summary = f"{_URL} (default: FRAUDSCORE_DATABASE)"
    parser.add_argument("--database", metavar="URL", default=url, required=not url, help=summary)


def _options(parser: Any) -> Callable[..., None]:
    """Adds options as the usage line writes them: `--out FILE` takes a value, `--json` none."""

    def add(usage: str, summary: str, kind: Any = str, **more: Any) -> None:
        name, _, metavar = usage.partition(" ")
        form = {"metavar": metavar, "type": kind} if metavar else {"action": "store_true"}
        parser.add_argument(name, help=summary, **form, **more)

    return add
