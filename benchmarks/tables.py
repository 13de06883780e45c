"""The default ensemble beside XGBoost, on imbalanced tables that have nothing to do with cards."""

import subprocess

import numpy as np

from benchmarks.bench import PEERS, WORK, Bench, Table, peer
from benchmarks.detection import areas, ours, splits, theirs
from benchmarks.peers.tuned_xgboost import tuned
from fraudscore.inputs.dataset import Dataset
from fraudscore.inputs.description import Inputs


def public_tables() -> dict[str, Dataset]:
    """From the smallest to the largest."""
    (folder := WORK / "public").mkdir(exist_ok=True)
    subprocess.run([peer("tables"), "-Wignore", PEERS / "public_tables.py", folder], check=True)
    tables = {}
    for path in folder.glob("*.npz"):
        with np.load(path) as arrays:
            x, y = np.ascontiguousarray(arrays["x"]), arrays["y"]
        tables[path.stem] = Dataset(Inputs.numbers([f"x{j}" for j in range(x.shape[1])]), x, y)
    return dict(sorted(tables.items(), key=lambda table: len(table[1].y)))


def tables(_bench: Bench) -> list[Table]:
    """Every second table is held out: no setting may be chosen by looking at those."""
    found, results = list(public_tables().items()), []
    for heading, half in (("Held-out table", found[1::2]), ("Table used in design", found[::2])):
        table, leads = [[heading, "Rows", "Rare rows", "Ensemble", "XGBoost", "Lead"]], []
        for name, data in half:
            own, peers = (
                np.mean([areas(fit(train), test)[0] for train, test in splits(data)])
                for fit in (ours(method="guided"), theirs(tuned))
            )
            leads.append(own - peers)
            counts = f"{len(data.y):,}", f"{data.y.sum():,}"
            table.append([name, *counts, f"{own:.3f}", f"{peers:.3f}", f"{leads[-1]:+.3f}"])
        results.append([*table, ["Mean", "", "", "", "", f"{np.mean(leads):+.3f}"]])
    return results
