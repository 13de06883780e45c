"""How well the models find fraud in the card data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from imblearn.ensemble import EasyEnsembleClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold

from benchmarks.bench import Bench, Table, alternate, ratio, seconds, subset
from benchmarks.peers.tuned_xgboost import tuned
from fraudscore.inputs.dataset import Dataset
from fraudscore.model import Model
from training import pipeline
from training.data import copies
from training.data.splits import Split
from training.ensemble import fitting as ensemble_fit
from training.ensemble.methods import METHODS
from training.gaussian import fitting as gaussian_fit
from training.options import Options

Scorer = Callable[[np.ndarray], np.ndarray]


def fitted(data: Dataset, **options: object) -> Model:
    """All of `train`, with its own validation inside these rows, less its test on later rows."""
    return pipeline.fit(
        data, copies.first_copies(data.values), Options(**options), lambda _: None
    ).model


def ours(**options: object) -> Callable[[Dataset], Scorer]:
    return lambda data: fitted(data, **options).log2_ratio


def theirs(make: Callable[[], object]) -> Callable[[Dataset], Scorer]:
    def fit(data: Dataset) -> Scorer:
        model = make().fit(data.values, data.y)
        return lambda x: model.predict_proba(x)[:, 1]

    return fit


def splits(data: Dataset, count: int = 5) -> list[tuple[Dataset, Dataset]]:
    parts = StratifiedKFold(count, shuffle=True, random_state=1).split(data.values, data.y)
    return [(subset(data, train), subset(data, test)) for train, test in parts]


def in_time(data: Dataset) -> tuple[Dataset, Dataset]:
    cut = int(0.7 * len(data.y))
    return subset(data, slice(cut)), subset(data, slice(cut, None))


def areas(score: Scorer, test: Dataset) -> tuple[float, float]:
    scores = score(test.values)
    return average_precision_score(test.y, scores), roc_auc_score(test.y, scores)


def _one_fit(data: Dataset) -> None:
    """The guiding Gaussian, the subsets, the members and their export."""
    split = Split(data, np.ones(len(data.y), bool), np.zeros(len(data.y), bool))
    plan = ensemble_fit.Plan.ranked(split, gaussian_fit.classes_of(split))
    list(ensemble_fit.fit_many([plan], METHODS["guided"], 0))


def detection(bench: Bench) -> list[Table]:
    table = [
        ["Model", "CV average precision", "CV ROC AUC", "Later average precision", "Later ROC AUC"]
    ]
    parts = [*splits(bench.distinct), in_time(bench.distinct)]
    for name, fit in {
        "Gaussian, `--shrinkage 0`": ours(shrinkage=0.0),
        "Gaussian": ours(),
        "Ensemble": ours(method="guided"),
        "XGBoost, tuned": theirs(tuned),
        "imbalanced-learn EasyEnsemble": theirs(partial(EasyEnsembleClassifier, random_state=0)),
    }.items():
        *cv, last = (areas(fit(train), test) for train, test in parts)
        table.append([name, *(f"{value:.4f}" for value in (*np.mean(cv, axis=0), *last))])

    train = parts[0][0]
    fits = {"ours": partial(_one_fit, train), "xgboost": partial(theirs(tuned), train)}
    times = alternate({name: partial(seconds, fit) for name, fit in fits.items()}, 5)
    cells = [f"{np.median(rounds):.2f} s" for rounds in times.values()]
    speed = [
        ["One fit of the ensemble", "One fit of XGBoost", "Quicker by"],
        [*cells, ratio(times["xgboost"], times["ours"])],
    ]
    return [table, speed]


def later(bench: Bench) -> list[Table]:
    table = [
        [
            "Model",
            "Legitimate rows blocked",
            "Blocked or reviewed",
            "Frauds blocked",
            "Mean probability",
            "Fraud rate",
        ]
    ]
    train, test = in_time(bench.distinct)
    for method in (None, "guided"):
        model = fitted(train, method=method)
        scores = model.score(test.values)
        blocked, flagged = (
            scores.log2_ratio >= t for t in (model.threshold, model.review_threshold)
        )
        shares = (blocked[~test.y], flagged[~test.y], blocked[test.y], scores.probability, test.y)
        table.append([model.kind.capitalize(), *(f"{share.mean():.3%}" for share in shares)])
    return [table]


def mislabelled(bench: Bench) -> list[Table]:
    """Only training labels are made wrong. The test rows keep their true ones."""
    table = [
        ["Training labels", "Filter", "Folds that used it", "CV average precision", "CV ROC AUC"]
    ]
    for wrong in (False, True):
        for knn in ("off", 5, "auto")[: 2 + wrong]:
            results = []
            for seed, (train, test) in enumerate(splits(bench.distinct)):
                y = train.y.copy()
                y[
                    np.random.default_rng(seed).choice(
                        np.flatnonzero(~y), wrong * y.sum(), replace=False
                    )
                ] = True
                model = fitted(replace(train, y=y), method="guided", knn=knn)
                results.append((model.metadata.method.filter.used, *areas(model.log2_ratio, test)))
            used, *figures = np.mean(results, axis=0)
            labels = "half the frauds are mislabelled rows" if wrong else "as published"
            table.append(
                [labels, f"`--knn {knn}`", f"{5 * used:.0f} of 5", *(f"{f:.3f}" for f in figures)]
            )
    return [table]
