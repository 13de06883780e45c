"""Scoring in one process, on one core."""

import json
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from imblearn.ensemble import EasyEnsembleClassifier
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from threadpoolctl import threadpool_limits

import fraudscore
from benchmarks.bench import WORK, Bench, Table, alternate, ratio, seconds
from benchmarks.peers.tuned_xgboost import tuned
from tests.support import ENSEMBLE, GAUSSIAN, ROOT


def library(bench: Bench) -> list[Table]:
    x, y = bench.cards.values, bench.cards.y
    booster = tuned().fit(x, y).get_booster()
    booster.set_param({"nthread": 1})
    scorers = {
        "Gaussian": fraudscore.load(GAUSSIAN).log2_ratio,
        "scikit-learn QDA": QuadraticDiscriminantAnalysis().fit(x, y).decision_function,
        "Ensemble": fraudscore.load(ENSEMBLE).log2_ratio,
        "XGBoost `inplace_predict`": booster.inplace_predict,
        "imbalanced-learn EasyEnsemble": EasyEnsembleClassifier(random_state=0)
        .fit(x, y)
        .predict_proba,
    }
    random, times = np.random.default_rng(0), []

    def timed(score: object, rows: int, calls: int) -> float:
        batches = iter(
            [x[random.integers(len(x), size=rows)] for _ in range(calls)]
        )  # New rows each call.
        return seconds(lambda: score(next(batches)), calls)

    with threadpool_limits(1):
        for rows in (1, 10_000):
            calls = {
                name: min(int(0.05 / timed(score, rows, 2)) + 1, 1000 if rows == 1 else 5)
                for name, score in scorers.items()
            }
            times.append(
                alternate(
                    {
                        name: partial(timed, score, rows, calls[name])
                        for name, score in scorers.items()
                    },
                    21,
                )
            )
    table = [["Scorer", "One row, µs", "10,000 rows, ms", "Ours is quicker by"]]
    for name in scorers:
        ours = "Gaussian" if "QDA" in name else "Ensemble"
        ratios = (
            ""
            if name in ("Gaussian", "Ensemble")
            else ", ".join(ratio(t[name], t[ours]) for t in times)
        )
        table.append(
            [
                name,
                f"{np.median(times[0][name]) * 1e6:,.0f}",
                f"{np.median(times[1][name]) * 1e3:.1f}",
                ratios,
            ]
        )
    return [table]


def engines(bench: Bench) -> list[Table]:
    """The pretrained trees on each engine that could serve them, each in a new process."""
    from benchmarks.engines import write_onnx

    np.save(WORK / "rows.npy", np.random.default_rng(0).choice(bench.cards.values, 10_000))
    write_onnx()

    def measure(engine: str, cache: str) -> list[float]:
        command = [
            "env",
            "OMP_NUM_THREADS=1",
            "ORT_DISABLE_TELEMETRY=1",
            f"NUMBA_CACHE_DIR={cache}",
            sys.executable,
            "-m",
            "benchmarks.engines",
            engine,
        ]
        return json.loads(subprocess.check_output(command, cwd=ROOT))

    table = [["Engine", "Start-up, s", "Memory added, MB", "One row, µs", "10,000 rows, ms"]]
    with TemporaryDirectory() as cache:
        rows = {
            "numba tables, compiling": measure("numba", cache),
            "numba tables, from its cache": measure("numba", cache),
            "ONNX Runtime": measure("onnx", cache),
            "NumPy, walking the trees": measure("numpy", cache),
        }
    if not np.allclose(
        [figures[-1] for figures in rows.values()], rows["ONNX Runtime"][-1], rtol=1e-5
    ):
        raise RuntimeError("the engines disagree")
    for name, (startup, memory, one, many, _) in rows.items():
        table.append(
            [
                name,
                f"{startup:.2f}",
                f"{memory / 1e6:.0f}",
                f"{one * 1e6:.0f}",
                f"{many * 1e3:,.0f}",
            ]
        )
    return [table]
