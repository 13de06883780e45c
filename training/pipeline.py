"""The steps of training, which lead from labelled rows to a validated model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.errors import FraudscoreError
from fraudscore.inputs import times
from fraudscore.inputs.dataset import Dataset
from fraudscore.model import Model
from fraudscore.records import Figures, Metadata, Method, Validation
from training import reference
from training.data import copies, folds, preparation, unreported
from training.data.splits import Split, slices
from training.evaluation import calibration, cautions, thresholds
from training.evaluation.ranking import Ranking
from training.gaussian import fitting as gaussian_fitting
from training.options import Options

MAX_REPEATED = 0.2  # With more of the later rows left out as copies, the rest are not typical.
SHIPPED_ROWS = 300  # The shipped model scores enough rows to expect this many false alarms.

Progress = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class Trained:
    """A model, with the scores and labels of the rows by which it was validated."""

    model: Model
    out_of_fold: Floats
    y: Flags


def train(data: Dataset, options: Options, progress: Progress = lambda _: None) -> Trained:
    """With a time, validation runs forward in it. Otherwise it uses random folds, and then repeats
    the whole procedure on the first 70% of the rows, to test on the rest."""
    if data.inputs.time is not None:
        data = preparation.in_time_order(data)
        if not options.all_reported:
            data, notes = unreported.without_last_days(data)
            options = replace(options, notes=options.notes + notes)
        return fit(data, None, options, progress)
    first = copies.first_copies(data.values)
    trained = fit(data, first, options, progress)
    try:
        later, skipped = _later(data, first, options, progress), None
    except FraudscoreError as error:
        later, skipped = None, str(error)
    validation = msgspec.structs.replace(
        trained.model.metadata.validation, later=later, later_skipped=skipped
    )
    metadata = msgspec.structs.replace(trained.model.metadata, validation=validation)
    return replace(trained, model=replace(trained.model, metadata=metadata))


def fit(data: Dataset, first: Ints | None, options: Options, progress: Progress) -> Trained:
    """Every choice is made on scores of rows that the scoring model had not seen.

    `first` marks the copies of rows. It is None for rows in time order.
    """
    sent, data = data, preparation.filled(data)
    preparation.check(data, first)
    fold = None if first is None else folds.assign(first, data.y, options.seed)
    splits = _splits(data, fold, options, progress)
    whole, tested = splits[-1], np.any([split.testing for split in splits], axis=0)
    y, rate = data.y[tested], options.fraud_rate
    fraud_rate = rate or float(y.mean())

    progress(f"Validating the Gaussian in {len(splits) - 1} folds")
    classes = gaussian_fitting.for_splits(splits, fold)
    shrinkage, scores = gaussian_fitting.validate(splits, classes, tested, options)
    gaussian, ranking = classes[-1].gaussian(shrinkage), Ranking.of(scores, y, rate)
    trees = gaussian_figures = filter_report = None
    if options.method is None:
        curve = calibration.compressed(ranking, fraud_rate)
    else:
        # Imported here, because its libraries take longer to import than a Gaussian to fit.
        from training.ensemble import fitting as ensemble_fitting

        ensemble = ensemble_fitting.fit(splits, classes, tested, options, progress)
        gaussian_figures, filter_report = ranking.figures({}), ensemble.filter
        affine = calibration.affine(Ranking.of(ensemble.out_of_fold, y))
        trees, scores = (
            replace(ensemble.trees, affine=affine),
            ensemble.out_of_fold * affine[0] + affine[1],
        )
        ranking, curve = Ranking.of(scores, y, rate), calibration.bayes(fraud_rate)

    def score(rows: Ints) -> Floats:
        return (trees or gaussian).score(whole.to_test(rows))

    step = max(int(len(y) * options.block_fpr / SHIPPED_ROWS), 1)
    sampled = tested & (data.y | (np.arange(len(tested)) % step == 0))
    own = np.concatenate(gaussian_fitting.on_threads(score, slices(sampled)))
    shipped = Ranking.of(own, data.y[sampled])
    block, review = (thresholds.by_rate(ranking, shipped, fpr) for fpr in options.rates)
    if options.costs:
        assert data.amount is not None
        loss = thresholds.losses(options.costs, y, data.amount[tested], ranking.weight)
        block = thresholds.by_cost(scores, y, loss)
    review = min(review, block)

    # Trees flatter their own training rows, so their reference is out of fold, unless scores tie:
    # the shipped model's groups of equal scores would then read as drift.
    typical: Callable[[Ints], Floats] = score
    if trees and len(np.unique(own)) > len(own) / 2:
        typical = _looking_up(scores, tested)
    histograms = reference.fit(whole, sent.values, tested, typical, options)

    name = options.method or "gaussian"
    method = Method(name, shrinkage, *options.rates, options.seed, filter_report, options.costs)
    validation = Validation(
        fraud_rate,
        bool(rate),
        ranking.figures({"block": block, "review": review, "zero": 0.0}),
        cautions.after_training(sent, ranking, block, review, options),
        gaussian_figures,
        curve=ranking.curve(),
        forward_from=times.as_text(data.time[tested.argmax()]) if fold is None else None,
    )
    prints = copies.fingerprints(sent.values, data.y)
    metadata = Metadata(
        data.inputs, block, review, curve, method, validation, options.credit, None, prints
    )
    return Trained(Model(metadata, gaussian, trees, histograms, whole.categories), scores, y)


def _splits(
    data: Dataset, fold: Ints | None, options: Options, progress: Progress
) -> Sequence[Split]:
    """Those that validate and, last, the one that fits on all the rows."""
    every = np.ones(len(data.y), bool)
    rows = (
        folds.forward(data)
        if fold is None
        else [(fold != k, fold == k) for k in range(folds.FOLDS)]
    )
    if data.inputs.roles.keys:
        progress("Replaying the history")
    seen = data.history()
    sure = preparation.fit_to_learn_from(data)
    splits = [
        Split.of(data, (fit & sure, test), fold, seen) for fit, test in [*rows, (every, ~every)]
    ]
    if seen is None:
        return splits
    from training.ensemble.gaps import with_gaps

    progress("Replaying it without reports of the frauds that a first model blocks")
    gapped = with_gaps(splits[0], options)
    return [replace(split, fitting_seen=gapped) for split in splits]


def _looking_up(scores: Floats, tested: Flags) -> Callable[[Ints], Floats]:
    place = tested.cumsum() - 1
    return lambda rows: scores[place[rows]]


def _later(data: Dataset, first: Ints, options: Options, progress: Progress) -> Figures:
    cut = int(0.7 * len(first))
    test = np.flatnonzero(first >= cut)  # Not the copies of earlier rows.
    if len(test) < (1 - MAX_REPEATED) * (len(first) - cut):
        raise FraudscoreError(
            f"over {MAX_REPEATED:.0%} of the last rows are copies of earlier ones"
        )
    if min(copies.distinct_counts(first[test], data.y[test])) < folds.MIN_ROWS:
        raise FraudscoreError(f"the last 30% has under {folds.MIN_ROWS} rows of one class")
    early = data.take(slice(cut))
    try:
        model = fit(early, first[:cut], options, lambda step: progress(f"First 70%: {step}")).model
        scores = model.score_in_slices(data.values[cut:])[test - cut]
    except FraudscoreError as error:
        raise FraudscoreError(f"in the first 70%, {error}") from None
    ranking = Ranking.of(scores, data.y[test], options.fraud_rate)
    return ranking.figures(
        {"block": model.threshold, "review": model.review_threshold, "zero": 0.0}
    )
