"""The commands, as whole processes."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from benchmarks.bench import PEERS, WORK, Bench, Table, alternate, peer, ratio
from fraudscore.inputs.names import CARD_FEATURES
from tests.support import GAUSSIAN, SAMPLE

FRAUDSCORE = peer("fraudscore", "fraudscore")


def run(*command: Any, **variables: str) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    started, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(list(map(str, command)), env=os.environ | variables, **quiet) as process:
        # The high-water mark from wait4 would include this process's own, from before exec.
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].partition("kB")[0] or peak)
            time.sleep(min(0.02, (time.perf_counter() - started) / 100))
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - started, peak * 1024 / 1e6


def _times(rounds: list[tuple[float, float]]) -> list[float]:
    return [seconds for seconds, _ in rounds]


def _cell(rounds: list[tuple[float, float]]) -> str:
    seconds, megabytes = np.median(rounds, axis=0)
    return f"{seconds:.2f} s, {megabytes:,.0f} MB"


def _tenfold(bench: Bench) -> Path:
    """The card file ten times over, with a little noise so that no row is a copy."""
    path, frame = WORK / "tenfold.csv", pl.read_csv(bench.csv, infer_schema=False)
    with path.open("wb") as file:
        for i in range(10):
            x = (
                bench.cards.values
                + np.random.default_rng(i).normal(0, 0.05, bench.cards.values.shape)
            ).round(15)
            frame.with_columns(pl.DataFrame(x, CARD_FEATURES)).write_csv(
                file, include_header=i == 0
            )
    return path


def commands(bench: Bench) -> list[Table]:
    script, out = [peer("plain"), PEERS / "pandas_script.py"], WORK / "out.csv"
    table = [
        [
            "Command",
            "Rows",
            "fraudscore",
            "pandas",
            "pandas with pyarrow",
            "Quicker than each by",
        ]
    ]
    files = {
        "5,000": SAMPLE,
        "284,807": bench.csv,
        "284,807, as given": bench.source,
        "2,848,070": _tenfold(bench),
    }
    for name in ("train", "evaluate", "score"):
        for rows, file in files.items():
            if file == bench.source and name != "train":  # Once is enough to show the unpacking.
                continue
            ours, theirs = {
                "train": ([file, "--out", WORK / "out.model"], [file, WORK / "out.joblib"]),
                "evaluate": ([GAUSSIAN, file], [file, bench.qda]),
                "score": ([GAUSSIAN, file, "--out", out], [file, bench.qda, out]),
            }[name]
            contenders = {"ours": partial(run, FRAUDSCORE, name, *ours)}
            is_largest = file.stat().st_size > 1e9
            engines = ("c", "pyarrow")
            contenders |= {e: partial(run, *script, name, *theirs, ENGINE=e) for e in engines}
            results = alternate(contenders, 1 if is_largest else 3)
            ratios = ", ".join(ratio(_times(results[e]), _times(results["ours"])) for e in engines)
            label = rows.replace("as given", "".join(file.suffixes))
            table.append([f"`{name}`", label, *map(_cell, results.values()), ratios])
    for path in (out, files["2,848,070"]):
        path.unlink()

    starts = alternate(
        {
            "help": partial(run, FRAUDSCORE, "--help"),
            "bare": partial(run, sys.executable, "-c", "pass"),
        },
        31,
    )
    help_times, bare = map(_times, starts.values())
    milliseconds = [f"{1000 * np.median(times):.0f} ms" for times in (help_times, bare)]
    return [
        table,
        [
            ["`fraudscore --help`", "`python -c pass`", "Ratio"],
            [*milliseconds, ratio(help_times, bare)],
        ],
    ]


def ensemble(bench: Bench) -> list[Table]:
    train = [FRAUDSCORE, "train", "--ensemble", "--out", WORK / "out.model"]
    xgboost = [peer("plain"), PEERS / "tuned_xgboost.py"]
    table = [
        [
            "Rows",
            "`train --ensemble`",
            "with `--knn off`",
            "XGBoost, 5 folds and a fit",
            "Share of XGBoost's time",
        ]
    ]
    largest = _tenfold(bench)
    for rows, file in (("5,000", SAMPLE), ("284,807", bench.csv), ("2,848,070", largest)):
        contenders = {
            "auto": partial(run, *train, file),
            "off": partial(run, *train, file, "--knn", "off"),
            "xgboost": partial(run, *xgboost, file, WORK / "out.ubj"),
        }
        results = alternate(contenders, 1 if file == largest else 3)
        shares = [ratio(_times(results[n]), _times(results["xgboost"])) for n in ("auto", "off")]
        table.append([rows, *map(_cell, results.values()), ", ".join(shares)])
    largest.unlink()
    return [table]
