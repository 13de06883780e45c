"""An evaluation as paragraphs and tables."""

from collections.abc import Mapping
from typing import Any

from fraudscore.text import Block, percent, threshold_table

_MEASURES = {"average_precision": "average precision", "roc_auc": "ROC AUC"}
_COUNTS = {
    "caught": "frauds caught",
    "missed": "frauds missed",
    "false_alarms": "false alarms",
    "passed": "legitimate passed",
}
_MONEY = {
    "amount_caught": "fraud caught",
    "amount_missed": "fraud missed",
    "amount_false_alarms": "false alarms",
}


def evaluation_summary(result: Mapping[str, Any]) -> list[Block]:
    models = [result, result["against"]] if "against" in result else [result]
    blocks: list[Block] = [
        f"{result['rows']:,} rows, {result['frauds']:,} frauds. "
        f"Precision assumes a fraud rate of {percent(result['fraud_rate'], 3)}."
    ]
    areas = [["", *(f"{title} (95% interval)" for title in _MEASURES.values())]]
    areas += [[model["version"], *_with_intervals(model, "")] for model in models]
    if difference := result.get("difference"):
        areas.append(["difference, paired", *_with_intervals(difference, "+")])
        low, high = difference["average_precision_interval"]
        verdict = (
            "is better than" if low > 0 else "is worse than" if high < 0 else "cannot be told from"
        )
        blocks += [
            areas,
            f"In average precision, {result['version']} {verdict} {models[1]['version']}.",
        ]
    else:
        blocks.append(areas)

    for model in models:
        own = model["thresholds"]
        blocks += [f"{model['version']} at its own thresholds:", threshold_table("", own)]
        for heading, columns, form in (
            ("Confusion matrix", _COUNTS, ","),
            ("Amount", _MONEY, ",.2f"),
        ):
            if columns.keys() <= own["block"].keys():
                rows = [
                    [name, *(format(row[key], form) for key in columns)]
                    for name, row in own.items()
                ]
                blocks.append([[heading, *columns.values()], *rows])
        targets = {percent(row["target_false_positive_rate"], 2): row for row in model["table"]}
        blocks += [
            f"{model['version']} at fixed false-positive rates (thresholds found on these rows):",
            threshold_table("at most", targets),
        ]
    return blocks


def _with_intervals(figures: Mapping[str, Any], sign: str) -> list[str]:
    form = f"{sign}.3f"
    cells = []
    for key in _MEASURES:
        low, high = figures[f"{key}_interval"]
        cells.append(f"{figures[key]:{form}} ({low:{form}} to {high:{form}})")
    return cells
