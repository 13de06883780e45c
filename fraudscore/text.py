"""Figures as paragraphs and tables, for a terminal or a page."""

from collections.abc import Iterable, Mapping
from typing import Any

Table = list[list[str]]  # The first row is the heading.
Block = str | Table


def plain(blocks: Iterable[Block]) -> str:
    return "\n\n".join(block if isinstance(block, str) else _aligned(block) for block in blocks)


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def threshold_table(heading: str, rows: Mapping[str, Mapping[str, Any]]) -> Table:
    table = [[heading, "threshold", "recall", "precision", "false alarms", "of legitimate"]]
    for name, row in rows.items():
        rates = [percent(row["recall"]), percent(row["precision"])]
        alarms = [f"{row['false_alarms']:,}", percent(row["false_positive_rate"], 3)]
        table.append([name, f"{row['threshold']:.2f}", *rates, *alarms])
    return table


def model_summary(model: Mapping[str, Any]) -> list[Block]:
    """For a model as `Model.describe` gives it."""
    method, validation = model["method"], model["validation"]
    source = "as given" if validation["fraud_rate_given"] else "the data's own; see --fraud-rate"
    width = len(model["features"])
    facts = [
        f"{model['version']}: {method['name']}, {width} feature{'s' * (width > 1)}, "
        f"shrinkage {method['shrinkage']:g}",
        f"Blocks at {model['threshold']:.6g}, reviews at {model['review_threshold']:.6g}",
        f"Assumed fraud rate: {percent(validation['fraud_rate'], 3)} ({source})",
    ]
    if model["derived_from"]:
        facts.append(f"Derived from {model['derived_from']} with new thresholds")
    if "filter" in method:
        facts += _filter_facts(method["filter"])
    blocks: list[Block] = ["\n".join(facts)]
    for key, title in (
        ("out_of_fold", "Out of fold"),
        ("gaussian", "The Gaussian alone, out of fold"),
        ("later", "Fitted on the first 70%, tested on the rest"),
    ):
        if figures := validation.get(key):
            size = f"{figures['rows']:,} rows, {figures['frauds']:,} frauds"
            blocks.append(f"{title} ({size}):\n  {_areas(figures)}")
            if thresholds := figures.get("thresholds"):
                ordered = {name: thresholds[name] for name in ("block", "review", "zero")}
                blocks.append(threshold_table("", ordered))
    if reason := validation.get("later_skipped"):
        blocks.append(f"No test on later rows: {reason}.")
    if validation["notes"] and not model["derived_from"]:
        blocks.append("\n".join(validation["notes"]))
    return blocks


def _filter_facts(report: Mapping[str, Any]) -> list[str]:
    state = "used" if report["used"] else f"not used: {report.get('skipped', 'it did not help')}"
    facts = [f"Noise filter {state}"]
    if "k" in report:
        counts = ", ".join(f"{report[kind]:,} {kind}" for kind in ("safe", "borderline", "noise"))
        facts.append(f"  frauds at K={report['k']}: {counts}")
    facts += [
        f"  {side} it: {_areas(report[side])}" for side in ("with", "without") if side in report
    ]
    return facts


def _areas(figures: Mapping[str, Any]) -> str:
    return f"average precision {figures['average_precision']:.3f}, ROC AUC {figures['roc_auc']:.3f}"


def _aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([f"  {row[0]:<{widths[0]}}", *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    )
