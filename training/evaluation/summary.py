"""An evaluation as paragraphs and tables, with two models side by side."""

from collections.abc import Sequence
from typing import Literal

from fraudscore.records import Figures
from fraudscore.text import Block, Grid, percent, threshold_grid
from training.evaluation.comparison import Difference, Evaluation

_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "undecided": "cannot be told from",
}
# Each row's name, its field of an OperatingPoint, and its format.
_COST = (("total cost", "cost", ",.2f"),)
_MONEY = (
    ("amount of fraud caught", "amount_caught", ",.2f"),
    ("amount of fraud missed", "amount_missed", ",.2f"),
    ("amount of false alarms", "amount_false_alarms", ",.2f"),
)
_COUNTS = (
    ("frauds caught", "caught", ","),
    ("frauds missed", "missed", ","),
    ("false alarms", "false_alarms", ","),
    ("legitimate passed", "passed", ","),
    ("recall", "recall", ".1%"),
    ("precision", "precision", ".1%"),
    ("false-positive rate", "false_positive_rate", ".3%"),
    ("threshold", "threshold", ".2f"),
)


def headline(result: Evaluation) -> list[Block]:
    """The verdict, what must be known before trusting it, and then the money."""
    models = _models(result)
    blocks: list[Block] = [_verdict(result), *result.cautions, _side_by_side(models, "block")]
    if (nothing := result.cost_of_blocking_nothing) is not None:
        blocks.append(f"The total cost of blocking nothing would be {nothing:,.2f}.")
    areas = [["", "average precision (95% interval)", "ROC AUC (95% interval)"]]
    areas += [[model.version, *_with_intervals(model, ".3f")] for model in models]
    if result.difference:
        areas.append(["difference, paired", *_with_intervals(result.difference, "+.3f")])
    return [
        *blocks,
        areas,
        f"{result.rows:,} rows, {result.frauds:,} frauds. "
        f"Precision assumes a fraud rate of {percent(result.fraud_rate, 3)}.",
    ]


def details(result: Evaluation) -> list[Block]:
    """The review threshold, and fixed false-positive rates."""
    models = _models(result)
    targets = [
        (percent(p.target_false_positive_rate, 2) + f" {model.version}" * (len(models) > 1), p)
        for points in zip(*(model.table for model in models), strict=True)
        for model, p in zip(models, points, strict=True)
    ]
    return [
        _side_by_side(models, "review"),
        "At fixed false-positive rates (thresholds found on these rows):",
        threshold_grid("at most", targets),
    ]


def blocking(version: str, figures: Figures) -> str:
    """The verdict on one model alone."""
    point = (figures.thresholds or {})["block"]
    return (
        f"{version} blocks {point.caught:,} of {figures.frauds:,} frauds, and "
        f"{point.false_alarms:,} of {figures.rows - figures.frauds:,} legitimate payments."
    )


def _models(result: Evaluation) -> list[Evaluation]:
    return [result, result.against] if result.against else [result]


def _verdict(result: Evaluation) -> str:
    if not result.against:
        return blocking(result.version, result)
    if verdict := _VERDICTS.get(str(result.verdict)):
        return f"In average precision, {result.version} {verdict} {result.against.version}."
    return "These rows cannot say which model is the better one."


def _side_by_side(models: Sequence[Evaluation], name: Literal["block", "review"]) -> Grid:
    points = [(model.thresholds or {})[name] for model in models]
    grid = [[f"At its {name} threshold", *(model.version for model in models)]]
    # A cost is that of declining, which a review does not do.
    for title, field, form in (*_COST * (name == "block"), *_MONEY, *_COUNTS):
        values = [getattr(point, field) for point in points]
        if any(value is not None for value in values):
            grid.append([title, *("-" if value is None else f"{value:{form}}" for value in values)])
    return grid


def _with_intervals(figures: Evaluation | Difference, form: str) -> list[str]:
    return [
        f"{value:{form}} ({low:{form}} to {high:{form}})"
        for value, (low, high) in (
            (figures.average_precision, figures.average_precision_interval),
            (figures.roc_auc, figures.roc_auc_interval),
        )
    ]
