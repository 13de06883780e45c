"""fraudscore export, outcomes and purge"""

from argparse import Namespace
from contextlib import closing

from fraudscore.cli.main import note
from fraudscore.inputs.names import listing
from fraudscore.log import writing
from fraudscore.log.database import Database
from fraudscore.log.reading import Window
from fraudscore.log.truth import days_ago


def export(arguments: Namespace) -> None:
    from fraudscore.log.export import export

    window = Window.between(arguments.since, arguments.until)
    with closing(Database(arguments.database, create=False)) as database:
        tally = export(
            database, arguments.out, window, arguments.settled, arguments.blocked, arguments.label
        )
    note(f"Exported {tally['frauds']:,} frauds and {tally['legitimate']:,} legitimate payments.")
    if tally["blocked"]:
        note(f"Left out {tally['blocked']:,} blocked payments with no outcome.")
    if tally["unsettled"]:
        note(
            f"Left out {tally['unsettled']:,} payments under {arguments.settled:g} days old "
            "with no outcome. Frauds reported in those days are in, so the table can overstate "
            "the fraud rate: end it earlier with --until, or give `train` the --fraud-rate."
        )
    if tally["layouts"] > 1:
        note("These versions have different features: a cell is blank where its version had none.")


def outcomes(arguments: Namespace) -> None:
    from fraudscore.log.outcome_files import read_outcomes
    from fraudscore.tables.reader import open_tables

    frauds = read_outcomes(open_tables(arguments.data), arguments.label)
    with closing(Database(arguments.database)) as database:
        unknown = writing.report_outcomes(database, frauds)
    print(f"Recorded {len(frauds):,} outcomes, {sum(frauds.values()):,} of them fraud.")
    if unknown:
        print(
            f"{len(unknown):,} unknown ids are kept until their decisions come: {listing(unknown)}"
        )


def purge(arguments: Namespace) -> None:
    with closing(Database(arguments.database, create=False)) as database:
        print(f"Deleted {writing.purge(database, days_ago(arguments.older_than)):,} decisions.")
