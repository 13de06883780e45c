"""What a user must know before trusting a model's figures, or a comparison of two models."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fraudscore.arrays import Floats
from fraudscore.inputs.dataset import Dataset
from fraudscore.model import Model
from training.data import copies
from training.evaluation.ranking import Ranking
from training.options import Options

PINNING_ALARMS = 10  # With fewer false alarms to count, a threshold's rate is off by a third.
MAX_SEEN = 0.1  # Real tables repeat a few of their rows, so a smaller overlap is let pass.


def after_training(
    data: Dataset, ranking: Ranking, block: float, review: float, options: Options
) -> tuple[str, ...]:
    notes, have = list(options.notes), len(ranking.legitimate)
    for name, fpr, threshold in zip(
        ("block", "review"), options.rates, (block, review), strict=True
    ):
        if name == "block" and options.costs:
            continue
        if have < (need := math.ceil(PINNING_ALARMS / fpr)):
            notes.append(
                f"Too few rows to set the {name} threshold reliably: a false-positive rate of "
                f"{fpr:g} needs {need:,} legitimate rows, and there are {have:,}."
            )
        if threshold > ranking.fraud[-1]:
            notes.append(
                f"No fraud reached the {name} threshold in validation; raise --{name}-fpr."
            )
    estimated, left_out = unknown_labels(data)
    if estimated:
        notes.append(f"The labels of {estimated:,} blocked payments are estimates.")
    if left_out:
        notes.append(
            f"An export left out {left_out:,} blocked payments, so this model will block more "
            "legitimate payments than its figures say. Export with --blocked estimate."
        )
    return tuple(notes)


def unknown_labels(data: Dataset) -> tuple[int, int]:
    """How many blocked payments an export estimated, and how many it left out."""
    estimated, left_out = (
        0 if c is None else int(c.sum()) for c in (data.estimated, data.left_out)
    )
    return estimated, left_out


def trained_on(model: Model, data: Dataset) -> str | None:
    """Say so if the model was trained on these rows, or on a good part of them."""
    share = copies.share_seen(data.values[data.y], model.metadata.fingerprints)
    if share <= MAX_SEEN and not model.encoder:
        # Rows that are much alike leave no fingerprints, but the Gaussian is centred on their mean.
        legitimate = ~data.y / np.count_nonzero(~data.y)
        mean = legitimate @ model.features_of(data.values)
        share = float(np.allclose(mean, model.gaussian.centre, rtol=1e-9, atol=1e-12))
    if share <= MAX_SEEN:
        return None
    return (
        f"{model.version} was trained on about {share:.0%} of these frauds, so its figures flatter "
        "it. Evaluate it on rows that it has not seen."
    )


def could_reverse(scores: Sequence[Floats], data: Dataset, weight: float) -> bool:
    """Whether some truth about the blocked payments could put the other of two models ahead."""
    known = np.ones(len(data.y), bool) if data.estimated is None else ~data.estimated
    if not (unknown := sum(unknown_labels(data))):
        return False
    if len(np.unique(data.y[known])) < 2:
        return True
    rankings = [replace(Ranking.of(s[known], data.y[known]), weight=weight) for s in scores]
    (low, high), (other_low, other_high) = (r.precision_bounds(unknown) for r in rankings)
    return low <= other_high and other_low <= high
