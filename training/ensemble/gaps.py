"""The gaps that a history has in service, put into training so that a model learns to bear them."""

import numpy as np

from fraudscore.arrays import Flags, Seen
from fraudscore.history.replay import replay
from fraudscore.history.totals import FRAUDS, LAST
from training.data.splits import Split, in_slices
from training.ensemble import fitting
from training.ensemble.methods import METHODS
from training.evaluation.ranking import Ranking
from training.gaussian.fitting import classes_of
from training.options import Options

WITHOUT_HISTORY = 0.05  # As when the database does not answer.
WITHOUT_BLOCKED = 0.5  # As when the frauds that were blocked are never reported.
MAX_ROUNDS = 30


def with_gaps(first: Split, options: Options) -> Seen:
    """Every row's history, to fit on. `first` is the earliest split, whose labels all may see."""
    data, draw = first.data, np.random.default_rng(options.seed).random(len(first.fitting))
    assert first.seen is not None
    assert data.known is not None
    seen = replay(data.inputs, data.values, np.where(_blocked(first, options), np.inf, data.known))
    np.copyto(seen, first.seen, where=(draw >= WITHOUT_BLOCKED)[:, None, None])
    seen[np.abs(draw - WITHOUT_BLOCKED) < WITHOUT_HISTORY / 2] = np.nan
    return seen


def _blocked(first: Split, options: Options) -> Flags:
    """(n,) the frauds that a first, small model would block, if those were never reported.

    A block hides a report, which can let a later fraud through. Each round settles at least one
    more label delay of that, and needs to replay only the frauds.
    """
    data, recipe = first.data, METHODS[str(options.method)]
    plan = fitting.Plan.ranked(first, classes_of(first))
    (trees,) = fitting.fit_many([plan], recipe, options.seed, slice(2))
    legitimate = (
        first.fitting & ~data.y & (np.arange(len(data.y)) % (len(data.y) // 200_000 + 1) == 0)
    )
    scores = np.sort(in_slices(lambda rows: trees.score(first.to_test(rows)), legitimate))
    threshold = Ranking(scores, scores, 1).threshold(options.block_fpr)

    frauds, blocked = data.take(data.y), np.zeros(len(data.y), bool)
    assert first.seen is not None
    assert first.encoder
    assert frauds.known is not None
    seen = first.seen[data.y]
    for _ in range(MAX_ROUNDS):
        now = trees.score(first.encoder.features(frauds.values, seen)) >= threshold
        if np.array_equal(now, blocked[data.y]):
            break
        blocked[data.y] = now
        reports = replay(data.inputs, frauds.values, np.where(now, np.inf, frauds.known))
        seen[..., FRAUDS:LAST] = reports[..., FRAUDS:LAST]
    return blocked
