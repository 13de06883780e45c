"""fraudscore evaluate"""

import json
from argparse import Namespace
from pathlib import Path

from fraudscore import text
from fraudscore.cli.main import note
from fraudscore.files import check_outputs, replacing
from fraudscore.inputs.names import fold
from fraudscore.store import locations
from fraudscore.tables.reader import open_tables
from training.data import dataset
from training.evaluation import comparison as evaluation
from training.evaluation.summary import evaluation_summary


def evaluate(arguments: Namespace) -> None:
    names = [arguments.model, *filter(None, [arguments.against])]
    models = [locations.open_model(name, arguments.models) for name in names]
    tables = open_tables(arguments.data)
    check_outputs([arguments.report], [*(table.source.path for table in tables), *map(Path, names)])

    features = {fold(name): name for model in models for name in model.features}
    strict = {
        fold(name) for model in models if model.metadata.fill is None for name in model.features
    }
    blanks = [name for key, name in features.items() if key not in strict]
    data = dataset.read(
        tables, list(features.values()), arguments.label, blanks=blanks, amounts=True
    )
    if data.amount is None and any("amount" in map(fold, table.schema) for table in tables):
        note("No money figures: not every row has a plain number, or a blank, for its Amount.")
    scores = [model.log2_ratio(data.columns(model.features)) for model in models]

    result = evaluation.evaluate(models, scores, data, arguments.fraud_rate)
    summary = evaluation_summary(result)
    print(json.dumps(result, indent=2, allow_nan=False) if arguments.json else text.plain(summary))
    if arguments.report:
        from training.evaluation import report

        title = " against ".join(model.version for model in models)
        with replacing(arguments.report) as file:
            file.write(
                report.page(title, summary, models, scores, data.y, arguments.fraud_rate).encode()
            )
