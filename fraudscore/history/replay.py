"""Replaying a table's payments in time order, to find the history that each one saw."""

import numpy as np
import polars as pl
from joblib import Parallel, delayed, effective_n_jobs

from fraudscore.arrays import Floats, Ints, Seen
from fraudscore.history.totals import PAY, REPORT, SEEN, TOTALS, advance, key_codes
from fraudscore.inputs.description import Inputs

SHARED_FROM = 2000  # Fewer rows are not worth sharing out.


def replay(inputs: Inputs, values: Floats, known: Floats) -> Seen:
    """What each row saw. `known` is when each became known as a fraud, or infinity.

    Rows with the same time keep their order. Keys never affect each other, so each joblib task
    takes some of them, and the result does not depend on how they are shared out.
    """
    order = np.argsort(values[:, inputs.time], kind="stable")
    codes = key_codes(inputs, values)[order]
    columns = values[order, inputs.time], values[order, inputs.amount], known[order]
    workers = effective_n_jobs(-1) if len(order) >= SHARED_FROM else 1
    parts = -(-workers // codes.shape[1])
    shares = [
        (k, np.flatnonzero((codes[:, k] >> 32) % parts == part) if parts > 1 else slice(None))
        for k in range(codes.shape[1])
        for part in range(parts)
    ]
    tasks = (delayed(_replay)(codes[rows, k], *(c[rows] for c in columns)) for k, rows in shares)
    results = Parallel(-1 if workers > 1 else 1, prefer="threads", batch_size=1)(tasks)
    seen = np.empty((*codes.shape, SEEN), np.float32)
    for (k, rows), result in zip(shares, results, strict=True):
        seen[order[rows], k] = result[:, 0]
    return seen


def _replay(codes: Ints, time: Floats, amount: Floats, known: Floats) -> Seen:
    distinct = pl.Series(codes).unique()  # By hashing, which is quicker than NumPy's sorting.
    slots = pl.Series(codes).replace_strict(distinct, np.arange(len(distinct))).to_numpy()
    slots = np.where(codes == 0, -1, slots).astype(np.int64)
    frauds = np.flatnonzero(np.isfinite(known))
    # A report comes before the first payment that is not earlier, and after its own payment.
    places = np.maximum(time.searchsorted(known[frauds]), frauds + 1)
    rows = np.insert(np.arange(len(time)), places, frauds)
    events = np.insert(np.full(len(time), PAY), places, REPORT)
    seen = np.empty((len(time), 1, SEEN), np.float32)
    time, amount = np.array(time), np.array(amount)  # Dask's arrays are read-only.
    advance(np.zeros((len(distinct), TOTALS)), slots[:, None], time, amount, rows, events, seen)
    return seen
