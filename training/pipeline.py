"""The steps of training, which lead from labelled rows to a validated model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from fraudscore.arrays import Flags, Floats, Ints
from fraudscore.drift import Reference
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.description import Inputs
from fraudscore.inputs.names import listing
from fraudscore.model import Model
from fraudscore.records import Figures, Metadata, Method, Validation
from training.data import folds
from training.data.dataset import Dataset
from training.evaluation import calibration
from training.evaluation.ranking import Ranking
from training.gaussian import fitting as gaussian_fit
from training.options import Options

# With fewer false alarms to count, a threshold's rate is off by a third or more.
PINNING_ALARMS = 10
REFERENCE_ROWS = 20_000

Progress = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class Trained:
    """A model, with the scores by which it was validated."""

    model: Model
    out_of_fold: Floats  # (n,) log2 ratios


def train(data: Dataset, options: Options, progress: Progress = lambda _: None) -> Trained:
    """Fit on all the rows, and repeat the whole procedure on the first 70% to test on the rest."""
    first = folds.first_copies(data.x)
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


def fit(data: Dataset, first: Ints, options: Options, progress: Progress) -> Trained:
    """Every choice is made on out-of-fold scores of these rows. `first` marks their copies."""
    inputs = Inputs.numbers(data.features, _medians(data) if options.fill_blanks else None)
    x, y = inputs.features(data.x), data.y
    _check(data.features, x, y, first)
    fold = folds.assign(first, y, options.seed)
    fraud_rate = options.fraud_rate or float(y.mean())

    progress(f"Validating the Gaussian in {folds.FOLDS} folds")
    classes = gaussian_fit.FoldedClasses.of(x, y, fold)
    shrinkages = gaussian_fit.SHRINKAGES if options.shrinkage == "auto" else (options.shrinkage,)
    candidates = classes.out_of_fold(x, fold, shrinkages)
    best = gaussian_fit.best_shrinkage(candidates, y, options.fraud_rate)
    scores, trees = candidates[best].copy(), None
    del candidates
    ranking = Ranking.of(scores, y, options.fraud_rate)
    gaussian_figures, filter_report = None, None

    if options.method is None:
        curve = calibration.compressed(ranking, fraud_rate)
    else:
        # Imported here, because its libraries take longer to import than a Gaussian to fit.
        from training.ensemble import fitting as ensemble_fit

        gaussian_figures = ranking.figures({})
        ensemble = ensemble_fit.fit(x, y, fold, classes, data.features, options, progress)
        trees = replace(
            ensemble.trees, affine=calibration.affine(Ranking.of(ensemble.out_of_fold, y))
        )
        scores = ensemble.out_of_fold * trees.affine[0] + trees.affine[1]
        ranking, curve = Ranking.of(scores, y, options.fraud_rate), calibration.bayes(fraud_rate)
        filter_report = ensemble.filter

    block, review = ranking.threshold(options.block_fpr), ranking.threshold(options.review_fpr)
    rates = options.block_fpr, options.review_fpr
    method = Method(
        options.method or "gaussian", shrinkages[best], *rates, options.seed, filter_report
    )
    figures = ranking.figures({"block": block, "review": review, "zero": 0.0})
    notes = _notes(ranking, options)
    validation = Validation(
        fraud_rate,
        bool(options.fraud_rate),
        figures,
        notes,
        gaussian_figures,
        curve=ranking.curve(),
    )
    metadata = Metadata(inputs, block, review, curve, method, validation, options.credit)
    gaussian = classes.whole.gaussian(shrinkages[best])
    # Trees flatter their own training rows, so their reference is out of fold. A Gaussian hardly
    # does, while its folds' scores differ by more than legitimate rows do: that would be drift.
    rows = _typical_rows(y, fraud_rate, options.seed)
    typical = scores[rows] if trees else gaussian.score(x[rows])
    reference = Reference.of(np.column_stack([x[rows], typical]))
    return Trained(Model(metadata, gaussian, trees, reference), scores)


def _later(data: Dataset, first: Ints, options: Options, progress: Progress) -> Figures:
    cut = int(0.7 * len(first))
    test = np.flatnonzero(first >= cut)  # Not the copies of earlier rows.
    if min(folds.distinct_counts(first[test], data.y[test])) < folds.FOLDS:
        raise FraudscoreError(f"the last 30% has under {folds.FOLDS} rows of one class")
    options = replace(options, halve_folds=True)
    early = Dataset(data.features, data.x[:cut], data.y[:cut])
    try:
        model = fit(early, first[:cut], options, lambda step: progress(f"First 70%: {step}")).model
        ranking = Ranking.of(model.log2_ratio(data.x[test]), data.y[test], options.fraud_rate)
    except FraudscoreError as error:
        raise FraudscoreError(f"in the first 70%, {error}") from None
    return ranking.figures(
        {"block": model.threshold, "review": model.review_threshold, "zero": 0.0}
    )


def _check(features: tuple[str, ...], x: Floats, y: Flags, first: Ints) -> None:
    legitimate, frauds = folds.distinct_counts(first, y)
    if min(legitimate, frauds) < folds.FOLDS:
        raise FraudscoreError(
            f"too few rows to validate: {frauds:,} different frauds and {legitimate:,} different "
            f"legitimate rows, where {folds.FOLDS} of each are needed"
        )
    unit = gaussian_fit.units(x)
    if max(x.max(), -x.min()) / 1e50 > unit.min():
        reach = np.abs(x - np.median(x[:1000], axis=0)).max(axis=0)
        if wild := [name for name, far in zip(features, reach / 1e50 > unit, strict=True) if far]:
            raise FraudscoreError(
                f"column {listing(wild)} has a value over 1e50 times its usual spread; "
                "if it stands for a missing value, make it a blank"
            )


def _medians(data: Dataset) -> tuple[float, ...]:
    if blank := [data.features[j] for j in np.flatnonzero(np.isnan(data.x).all(axis=0))]:
        raise FraudscoreError(f"column {listing(blank)} is empty in every row; --exclude it")
    return tuple(float(np.nanmedian(column)) for column in data.x.T)


def _notes(ranking: Ranking, options: Options) -> tuple[str, ...]:
    notes, have = [], len(ranking.legitimate)
    for name, fpr in (("block", options.block_fpr), ("review", options.review_fpr)):
        if have < (need := math.ceil(PINNING_ALARMS / fpr)):
            notes.append(
                f"Too few rows to pin the {name} threshold: a false-positive rate of {fpr:g} "
                f"needs {need:,} legitimate rows, and there are {have:,}."
            )
        if ranking.threshold(fpr) > ranking.fraud[-1]:
            notes.append(
                f"No fraud reached the {name} threshold in validation; raise --{name}-fpr."
            )
    return tuple(notes)


def _typical_rows(y: Flags, fraud_rate: float, seed: int) -> Ints:
    """Rows drawn at the real fraud rate."""
    random, frauds = np.random.default_rng(seed), round(REFERENCE_ROWS * fraud_rate)
    sizes = ((y, frauds), (~y, REFERENCE_ROWS - frauds))
    return np.concatenate([random.choice(np.flatnonzero(side), size) for side, size in sizes])
