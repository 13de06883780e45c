"""The published results that the two methods come from, reproduced."""

from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import multivariate_normal
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.bench import Bench, Table, subset
from benchmarks.detection import fitted, splits
from fraudscore.inputs.dataset import Dataset
from fraudscore.inputs.description import Roles
from fraudscore.tables.reader import open_tables
from training.data import columns
from training.data.splits import Split
from training.ensemble import fitting as ensemble_fit
from training.ensemble import noise_filter
from training.ensemble.methods import METHODS

PAPERS_METHODS = ("undersampling", "rusboost", "underbagging", "easy-ensemble")
# ROC AUC without and with the filter, in the order of PAPERS_METHODS.
PUBLISHED = {
    "pima": (".757 / .783", ".745 / .760", ".723 / .733", ".812 / .813"),
    "haberman": (".619 / .645", ".660 / .660", ".601 / .625", ".664 / .689"),
    "cmc": (".663 / .690", ".680 / .701", ".633 / .651", ".700 / .735"),
    "yeast": (".954 / .964", ".950 / .963", ".920 / .927", ".962 / .978"),
    "zernike": (".871 / .874", ".870 / .834", ".836 / .851", ".901 / .989"),
}


def article(bench: Bench) -> list[Table]:
    data, floored, exact, worst = bench.cards, [], [], 0.0
    for seed in range(8):
        rows = train_test_split(
            np.arange(len(data.y)), test_size=0.25, stratify=data.y, random_state=seed
        )
        train, test = (subset(data, part) for part in rows)
        legitimate, fraud = (
            multivariate_normal(x.mean(axis=0), np.cov(x.T)).logpdf(test.values)
            for x in (train.values[~train.y], train.values[train.y])
        )
        scores, reference = (
            fitted(train, shrinkage=0.0).log2_ratio(test.values),
            (fraud - legitimate) / np.log(2),
        )
        worst = max(worst, (np.abs(scores - reference) / np.maximum(1, np.abs(reference))).max())
        with_floor = np.log2(np.exp(fraud) + 1e-10) - np.log2(np.exp(legitimate) + 1e-10)
        for results, s in ((floored, with_floor), (exact, scores)):
            results.append(
                [*confusion_matrix(test.y, s >= 0).ravel(), average_precision_score(test.y, s)]
            )

    table = [
        [
            "At threshold 0",
            "Passed",
            "False alarms",
            "Missed",
            "Caught",
            "Accuracy",
            "Average precision",
        ]
    ]
    for name, (*counts, precision) in {
        "The article, one split": (67_633, 3446, 12, 111, None),
        "Its recipe, with the 1e-10 floor": np.mean(floored, axis=0),
        "fraudscore, `--shrinkage 0`": np.mean(exact, axis=0),
    }.items():
        accuracy = (counts[0] + counts[3]) / sum(counts)
        table.append(
            [
                name,
                *(f"{n:,.0f}" for n in counts),
                f"{accuracy:.2%}",
                f"{precision:.3f}" if precision else "",
            ]
        )
    return [table, [["Largest relative difference from SciPy's `logpdf`"], [f"{worst:.1e}"]]]


def _fold(train: Dataset, test: Dataset, method: str) -> list[float]:
    split = Split(train, np.ones(len(train.y), bool), np.zeros(len(train.y), bool))
    plain = ensemble_fit.Plan(split, np.flatnonzero(train.y), np.flatnonzero(~train.y))
    is_noise = noise_filter.examine(train.values, train.y, 5).is_noise
    plans = [plain, replace(plain, frauds=plain.frauds[~is_noise])]
    ensembles = ensemble_fit.fit_many(plans, METHODS[method], 0)
    return [roc_auc_score(test.y, trees.score(test.values)) for trees in ensembles]


def paper(bench: Bench) -> list[Table]:
    table = [["Data", "", *(f"`{method}`" for method in (*PAPERS_METHODS, "guided"))]]
    for name, published in PUBLISHED.items():
        tables = open_tables([bench.uci / f"{name}.csv"])
        data, _ = columns.read(tables, columns.Choice(Roles(), ["all"]), print)
        cells = []
        for method in (*PAPERS_METHODS, "guided"):
            results = Parallel(n_jobs=-1)(
                delayed(_fold)(*split, method) for split in splits(data, 10)
            )
            cells.append(" / ".join(f"{auc:.3f}".lstrip("0") for auc in np.mean(results, axis=0)))
        table += [[name, "paper", *published, ""], ["", "ours", *cells]]
    return [table]
