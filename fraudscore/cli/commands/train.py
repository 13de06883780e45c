"""fraudscore train"""

from argparse import Namespace

from fraudscore import artifact, text
from fraudscore.cli.cluster import spread
from fraudscore.cli.main import note
from fraudscore.errors import FraudscoreError
from fraudscore.files import check_outputs, replacing
from fraudscore.inputs.names import CARD_FEATURES, fold, listing
from fraudscore.store.locations import directory
from fraudscore.store.promotion import Store
from fraudscore.tables.reader import open_tables
from training import pipeline
from training.data import dataset
from training.options import Options


def train(arguments: Namespace) -> None:
    options = _options(arguments)
    store = None if arguments.out else Store(directory(arguments.models))
    tables = open_tables(arguments.data, absolute=bool(arguments.scheduler))
    check_outputs([arguments.out, arguments.report], [table.source.path for table in tables])
    takes_all = arguments.features == ["all"]
    wanted = None if takes_all else arguments.features or CARD_FEATURES
    features = dataset.choose_features(tables[0], wanted, arguments.exclude, arguments.label)

    with spread(arguments.scheduler):
        note(f"Reading {tables[0].source}" + (f" and {len(tables) - 1} more" if tables[1:] else ""))
        try:
            data = dataset.read(
                tables, features, arguments.label, blanks=features if options.fill_blanks else ()
            )
        except FraudscoreError as error:
            if takes_all and "expected a finite number" in str(error):
                raise FraudscoreError(
                    f"{error}; if the column is not a feature, --exclude it"
                ) from None
            raise
        if takes_all:
            data = dataset.without_counters(data)
            used = {fold(name) for name in (*data.features, arguments.label)}
            if unused := [name for name in tables[0].schema if fold(name) not in used]:
                note(f"Not taken as features: {listing(unused, 30)}")
        trained = pipeline.train(data, options, note)

    encoded = artifact.encode(trained.model)
    model = artifact.decode(encoded)
    summary = text.model_summary(model.describe())
    if store:
        store.add(encoded)
    else:
        with replacing(arguments.out) as file:
            file.write(encoded)
    print(text.plain(summary))
    if arguments.report:
        from training.evaluation import report

        title = f"{model.version}, out of fold"
        page = report.page(
            title, summary, [model], [trained.out_of_fold], data.y, options.fraud_rate
        )
        with replacing(arguments.report) as file:
            file.write(page.encode())

    if store is None:
        print(f"\nWrote {model.version} to {arguments.out}.")
        return
    print(f"\nAdded {model.version} to the store {store.directory}.")
    if arguments.promote:
        store.promote(model.version)
    where = f" --models {store.directory}" if arguments.models else ""
    is_live = store.receipt(model)["live"]
    print(
        "It is live."
        if is_live
        else f"To make it live: fraudscore models promote {model.version}{where}"
    )


def _options(arguments: Namespace) -> Options:
    if arguments.promote and arguments.out:
        raise FraudscoreError("--promote needs a store; it cannot go with --out")
    if (arguments.method or arguments.knn) and not arguments.ensemble:
        raise FraudscoreError("--method and --knn need --ensemble")
    block_fpr = arguments.block_fpr or min(Options.block_fpr, arguments.review_fpr or 1)
    review_fpr = arguments.review_fpr or max(Options.review_fpr, block_fpr)
    if review_fpr < block_fpr:
        raise FraudscoreError(
            "--review-fpr must be at least --block-fpr: review is the lower threshold"
        )
    return Options(
        method=(arguments.method or "guided") if arguments.ensemble else None,
        knn=arguments.knn or "auto",
        shrinkage=arguments.shrinkage,
        fill_blanks=arguments.missing == "median",
        fraud_rate=arguments.fraud_rate,
        block_fpr=block_fpr,
        review_fpr=review_fpr,
        seed=arguments.seed,
        credit=arguments.credit,
    )
