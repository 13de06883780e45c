"""What a release stored must open in every later one. Never write these files again."""

import sqlite3
from contextlib import closing

import fraudscore
from fraudscore.store.promotion import Store
from tests.support import ROOT, same

FORMATS = ROOT / "tests/formats"


def test_a_store_of_format_1_opens_whole():
    store = Store(FORMATS / "store-1")
    ensemble, gaussian = map(store.load, store.pointer().trail())
    assert fraudscore.load(store.directory).version == ensemble.version == "ensemble-857906c3c56a"
    assert same(gaussian.log2_ratio([1, float("nan")]), [-2.3785942934317856])
    assert same(ensemble.log2_ratio([1, 2]), [0.543877244142572])


def test_a_log_of_schema_1_opens_whole(run):
    with closing(sqlite3.connect("log.db")) as connection:
        connection.executescript((FORMATS / "log-1.sql").read_text())
    exported = run(
        "export", "--database", "sqlite:///log.db", "--settled", 0, "--blocked", "paid"
    ).out
    assert exported == "id,a,b,Amount,Class\nretried,0.5,0.25,9.99,0\nmissed,-1.0,0.0,,1\n"
