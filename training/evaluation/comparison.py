"""How good a model is on labelled rows, and how sure that is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fraudscore.arrays import Flags, Floats
from fraudscore.model import Model
from training.data.dataset import Dataset
from training.evaluation.ranking import Ranking, areas

FALSE_POSITIVE_RATES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
MEASURES = ("average_precision", "roc_auc")


def evaluate(
    models: Sequence[Model], scores: Sequence[Floats], data: Dataset, fraud_rate: float | None
) -> dict[str, Any]:
    """Figures for the first model and, given a second, for it and for their difference."""
    rankings = [Ranking.of(s, data.y, fraud_rate) for s in scores]
    resampled = _bootstrap(rankings, scores, data.y)
    figures = [
        _figures(*each, data) for each in zip(models, scores, rankings, resampled, strict=True)
    ]
    result = figures[0] | {"fraud_rate": fraud_rate or float(data.y.mean())}
    if len(models) > 1:
        gaps = np.subtract(rankings[0].areas, rankings[1].areas).tolist()
        difference = dict(zip(MEASURES, gaps, strict=True)) | _intervals(
            resampled[0] - resampled[1]
        )
        result |= {"against": figures[1], "difference": difference}
    return result


def _figures(
    model: Model, scores: Floats, ranking: Ranking, resampled: Floats, data: Dataset
) -> dict[str, Any]:
    figures = ranking.figures({"block": model.threshold, "review": model.review_threshold})
    table = [
        {"target_false_positive_rate": fpr} | ranking.at(ranking.threshold(fpr))
        for fpr in FALSE_POSITIVE_RATES
    ]
    if data.amount is not None:
        for row in [*figures["thresholds"].values(), *table]:
            flagged = scores >= row["threshold"]
            row["amount_caught"] = float(np.nansum(data.amount[data.y & flagged]))
            row["amount_missed"] = float(np.nansum(data.amount[data.y & ~flagged]))
            row["amount_false_alarms"] = float(np.nansum(data.amount[~data.y & flagged]))
    return {"version": model.version} | figures | _intervals(resampled) | {"table": table}


def _intervals(resampled: Floats) -> dict[str, Any]:
    bounds = np.quantile(resampled, [0.025, 0.975], axis=0).T.tolist()
    return {f"{name}_interval": pair for name, pair in zip(MEASURES, bounds, strict=True)}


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
