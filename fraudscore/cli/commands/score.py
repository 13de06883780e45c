"""fraudscore score"""

from argparse import Namespace
from pathlib import Path

from fraudscore.cli.cluster import spread
from fraudscore.cli.main import note
from fraudscore.files import check_outputs
from fraudscore.store import locations
from fraudscore.tables.reader import open_tables
from fraudscore.tables.scoring import Job, score_tables


def score(arguments: Namespace) -> None:
    model = locations.open_model(arguments.model, arguments.models)
    threshold = model.threshold if arguments.threshold is None else arguments.threshold
    on_cluster = bool(arguments.scheduler)
    tables = open_tables(arguments.data, absolute=on_cluster)
    check_outputs(
        [arguments.out], [*(table.source.path for table in tables), Path(arguments.model)]
    )
    with spread(arguments.scheduler):
        rows = score_tables(
            Job(model, threshold, arguments.explain), tables, arguments.out, spread=on_cluster
        )
    note(f"Scored {rows:,} rows with {model.version}.")
