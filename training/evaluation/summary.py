"""An evaluation as paragraphs and tables."""

from fraudscore.text import Block, percent, threshold_grid
from training.evaluation.comparison import Difference, Evaluation

_COUNTS = [
    "Confusion matrix",
    "frauds caught",
    "frauds missed",
    "false alarms",
    "legitimate passed",
]
_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "undecided": "cannot be told from",
}
_MONEY = ["Amount", "fraud caught", "fraud missed", "false alarms"]


def evaluation_summary(result: Evaluation) -> list[Block]:
    models = [result, result.against] if result.against else [result]
    areas = [["", "average precision (95% interval)", "ROC AUC (95% interval)"]]
    areas += [[model.version, *_with_intervals(model, ".3f")] for model in models]
    blocks: list[Block] = [
        f"{result.rows:,} rows, {result.frauds:,} frauds. "
        f"Precision assumes a fraud rate of {percent(result.fraud_rate, 3)}.",
        areas,
    ]
    if result.difference:
        areas.append(["difference, paired", *_with_intervals(result.difference, "+.3f")])
        if verdict := _VERDICTS.get(str(result.verdict)):
            blocks.append(f"In average precision, {result.version} {verdict} {models[1].version}.")
        else:
            blocks.append("These rows cannot say which model is the better one.")
    blocks += result.cautions
    if (nothing := result.cost_of_blocking_nothing) is not None:
        costs = [[m.version, f"{(m.thresholds or {})['block'].cost:,.2f}"] for m in models]
        blocks.append([["", "total cost"], *costs, ["blocking nothing", f"{nothing:,.2f}"]])

    for model in models:
        own, counts, money = (model.thresholds or {}).items(), [_COUNTS], [_MONEY]
        for name, p in own:
            counts.append(
                [name, *(f"{n:,}" for n in (p.caught, p.missed, p.false_alarms, p.passed))]
            )
            if p.amount_caught is not None:
                amounts = p.amount_caught, p.amount_missed, p.amount_false_alarms
                money.append([name, *(f"{amount:,.2f}" for amount in amounts)])
        targets = [(percent(p.target_false_positive_rate, 2), p) for p in model.table]
        blocks += [
            f"{model.version} at its own thresholds:",
            threshold_grid("", own),
            *(grid for grid in (counts, money) if grid[1:]),
            f"{model.version} at fixed false-positive rates (thresholds found on these rows):",
            threshold_grid("at most", targets),
        ]
    return blocks


def _with_intervals(figures: Evaluation | Difference, form: str) -> list[str]:
    return [
        f"{value:{form}} ({low:{form}} to {high:{form}})"
        for value, (low, high) in (
            (figures.average_precision, figures.average_precision_interval),
            (figures.roc_auc, figures.roc_auc_interval),
        )
    ]
