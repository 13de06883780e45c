"""How good a model is on labelled rows, and how sure that is."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import asdict, astuple, replace

from fraudscore.arrays import Flags, Floats
from fraudscore.inputs.dataset import Dataset
from fraudscore.model import Model
from fraudscore.records import Areas, Costs, Figures, OperatingPoint
from training.evaluation import cautions, thresholds
from training.evaluation.ranking import Ranking, areas

FALSE_POSITIVE_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
Interval = tuple[float, float]


class Difference(Areas, frozen=True):
    """One model's areas less another's, with 95% intervals from the same draws."""

    average_precision_interval: Interval
    roc_auc_interval: Interval


class Evaluation(Figures, frozen=True, kw_only=True):
    """What `fraudscore evaluate` finds of a model, and of the one that it is set against."""

    version: str
    average_precision_interval: Interval
    roc_auc_interval: Interval
    table: list[OperatingPoint]
    fraud_rate: float
    cost_of_blocking_nothing: float | None = None
    against: Evaluation | None = None
    difference: Difference | None = None
    verdict: Literal["better", "worse", "undecided", "withheld"] | None = None
    cautions: tuple[str, ...] = ()


def evaluate(
    models: Sequence[Model],
    scores: Sequence[Floats],
    rows: Sequence[Dataset],
    fraud_rate: float | None,
    costs: Costs | None,
) -> Evaluation:
    """Figures for the first model and, given a second, for it and for their difference.

    `rows` are the same rows as each model reads them.
    """
    data = rows[0]
    rankings = [Ranking.of(s, data.y, fraud_rate) for s in scores]
    resampled = _bootstrap(rankings, scores, data.y)
    first, *other = (
        _evaluation(*each, data, fraud_rate or float(data.y.mean()), costs)
        for each in zip(models, scores, rankings, resampled, strict=True)
    )
    notes = [*filter(None, map(cautions.trained_on, models, rows, strict=True))]
    is_unfair = bool(notes) or bool(
        other and cautions.could_reverse(scores, data, rankings[0].weight)
    )
    if unknown := sum(cautions.unknown_labels(data)):
        notes.append(
            f"The truth of {unknown:,} blocked payments is not known: the export left them out, or "
            "estimated it by the model that blocked them. Give them outcomes in the review queue."
        )
    first = replace(first, cautions=tuple(notes))
    if not other:
        return first
    gaps = np.subtract(*(astuple(ranking.areas) for ranking in rankings)).tolist()
    difference = Difference(*gaps, *_intervals(resampled[0] - resampled[1]))
    low, high = difference.average_precision_interval
    verdict = "better" if low > 0 else "worse" if high < 0 else "undecided"
    return replace(
        first, against=other[0], difference=difference, verdict="withheld" if is_unfair else verdict
    )


def _evaluation(
    model: Model,
    scores: Floats,
    ranking: Ranking,
    resampled: Floats,
    data: Dataset,
    rate: float,
    costs: Costs | None,
) -> Evaluation:
    loss = None
    if costs and data.amount is not None:
        loss = thresholds.losses(costs, data.y, data.amount, ranking.weight)

    def at(threshold: float, target: float | None = None) -> OperatingPoint:
        point = replace(ranking.at(threshold), target_false_positive_rate=target)
        if data.amount is None:
            return point
        flagged = scores >= threshold
        return replace(
            point,
            amount_caught=float(np.nansum(data.amount[data.y & flagged])),
            amount_missed=float(np.nansum(data.amount[data.y & ~flagged])),
            amount_false_alarms=float(np.nansum(data.amount[~data.y & flagged])),
            cost=None if loss is None else float(loss @ (flagged != data.y)),
        )

    precision_interval, auc_interval = _intervals(resampled)
    return Evaluation(
        **asdict(ranking.areas),
        rows=len(scores),
        frauds=len(ranking.fraud),
        thresholds={"block": at(model.threshold), "review": at(model.review_threshold)},
        version=model.version,
        average_precision_interval=precision_interval,
        roc_auc_interval=auc_interval,
        table=[at(ranking.threshold(fpr), fpr) for fpr in FALSE_POSITIVE_RATES],
        fraud_rate=rate,
        cost_of_blocking_nothing=None if loss is None else float(loss @ data.y),
    )


def _intervals(resampled: Floats) -> list[Interval]:
    return [(low, high) for low, high in np.quantile(resampled, [0.025, 0.975], axis=0).T.tolist()]


def _bootstrap(rankings: Sequence[Ranking], scores: Sequence[Floats], y: Flags) -> Floats:
    """(models, resamples, 2) areas. Each class is resampled apart; all models see the same draws.

    Rows at the same level of every ranking are interchangeable, so drawing how many come from each
    such cell is the same as drawing rows, at a cost that depends on the number of frauds alone.
    """
    shape = [2 * len(ranking.steps) + 1 for ranking in rankings]
    cell = np.ravel_multi_index([r.levels(s) for r, s in zip(rankings, scores, strict=True)], shape)
    classes = []
    for side in (y, ~y):
        cells, counts = np.unique(cell[side], return_counts=True)
        classes.append((np.unravel_index(cells, shape), counts.sum(), counts / counts.sum()))

    random = np.random.default_rng(0)
    result = np.empty((len(rankings), 1000 if y.sum() <= 20_000 else 200, 2))
    for resample in range(result.shape[1]):
        draws = [(levels, random.multinomial(total, shares)) for levels, total, shares in classes]
        for m, ranking in enumerate(rankings):
            fraud, legitimate = (np.bincount(levels[m], drawn, shape[m]) for levels, drawn in draws)
            result[m, resample] = areas(fraud, legitimate, ranking.weight)
    return result
