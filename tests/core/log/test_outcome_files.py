from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from fraudscore.log.database import Database
from fraudscore.log.schema import UNKNOWN, payments
from fraudscore.tables import writer

STRIPE = """id,Dispute Created (UTC),Dispute Amount,Charge ID,Reason,Status,Past Due
du_1,2026-03-04 10:00,80.00,a,fraudulent,lost,false
du_2,2026-03-05 11:30,25.00,b,product_not_received,won,false
"""


class Log:
    """A decision log that has seen the payments `a` and `b`, and the command that adds to it."""

    def __init__(self, url, run):
        self.url, self.run = url, run
        self.scored("a", "b")

    def execute(self, statement):
        with closing(Database(self.url)) as log, log.transaction() as connection:
            return connection.execute(statement.returning(payments)).all()

    def scored(self, *ids):
        self.execute(payments.insert().values([{"id": key, "time": 1} for key in ids]))

    def load(self, content, *options, status=0):
        if not isinstance(content, Path):
            Path("file.csv").write_text(content)
            content = "file.csv"
        return self.run("outcomes", content, "--database", self.url, *options, status=status)

    def outcomes(self):
        with closing(Database(self.url)) as log, log.transaction() as connection:
            rows = connection.execute(payments.select().where(payments.c.outcome != UNKNOWN))
            return {row.id: row.outcome for row in rows}


@pytest.fixture
def log(tmp_path, run):
    return Log(f"sqlite:///{tmp_path}/log.db", run)


BOTH, FIRST = {"a": 1, "b": 1}, {"a": 1, "b": 0}
READ = {
    "ids alone": ("ID\na\nb\n", [], BOTH),
    "ids, dates and amounts": (
        ",id,caseId,Opened,Amount,Currency,note\n"
        "0,a,c1,2026-03-04,$80.00,usd,\n1,b,c2,5 Mar 2026,9,usd,\n",
        [],
        BOTH,
    ),
    "days as numbers": ("id,date\na,46085\nb,46086.5\n", [], BOTH),
    "all fraud": ("id;reason\na;stolen\nb;lost\n", ["--all-fraud"], BOTH),
    "yes and no": ("id,is_fraud\na,Yes\nb, no\n", ["--label", "is_fraud"], FIRST),
    "t and f": ("id,fraud\na,t\nb,f\n", [], FIRST),
    "y and n": ("id,Class\na,Y\nb,N\n", [], FIRST),
    "words": ("id,v\na,FRAUD\nb,not fraud\n", ["--label", "v", "--fraud-value", "x,fraud"], FIRST),
    "minus one": ("id,fraud\na,-1.0\nb,1\n", ["--fraud-value", "-1"], FIRST),
    "disputes": (
        STRIPE,
        ["--id", "charge id", "--label", "Reason", "--fraud-value", "fraudulent"],
        FIRST,
    ),
    "an estimate": ("id,Class,estimated_probability\na,1,\nb,0,\nc,1,0.4\n", [], FIRST),
    "a correction": ("id,fraud\nb,1\na,1\nb,0\n", [], FIRST),
    "a newer correction": ("id,fraud,day\nb,1,28/02/26\na,1,\nb,0,01/03/26\n", [], FIRST),
    "padding": ("date, id\n2026-03-04, a\n2026-03-05,b\u00a0\n", [], BOTH),
    "floats": ("id\n1001.0\n007\n1.5\n12e45\n", [], {"1001": 1, "007": 1, "1.5": 1, "12e45": 1}),
    "a count of rows": ("id\na\nb\n(2 rows)\n", [], BOTH),
    "joined files": ("id\na\nTotal\n# end of report\nid\nb\n", [], BOTH),
    "a total": ("id,amount,fraud\na,80,1\nb,25,0\nTotal,105,\n", [], FIRST),
    "a total with no id": ("day,id,amount\n4/3/26,a,8\n5/3/26,b,2\nGrand total,,10\n", [], BOTH),
}


@pytest.mark.parametrize(("content", "options", "expected"), READ.values(), ids=READ)
def test_a_clear_file_gives_its_outcomes(log, content, options, expected):
    log.load(content, *options)
    assert log.outcomes() == expected


REFUSED = {
    "'verdict': 'legitimate', 'fraud'": ("id,verdict\na,legitimate\nb,fraud\n", []),
    "--all-fraud": ("id,comment\na,stolen\n", []),
    "'code': '10.4', '13.1'": ("id,code\na,10.4\nb,13.1\n", []),
    "'status_id'": ("id,status_id\na,1\nb,2\n", []),
    "'charged_back_on': '2026-03-04', ''": ("id,charged_back_on\na,2026-03-04\nb,\n", []),
    "'amount': '80', '0.00'": ("id,amount\na,80\nb,0.00\n", []),
    "has some from 'Charge ID'": (STRIPE, ["--label", "Reason", "--fraud-value", "fraudulent"]),
    "--id, such as 'transaction_id'": ("transaction_id,day\na,2026-03-04\n", []),
    "--fraud-value (the column holds 'fraud', 'ok')": ("id,fraud\na,fraud\nb,ok\n", []),
    "no row has the --fraud-value 'frod'": ("id,fraud\na,fraud\n", ["--fraud-value", "frod"]),
    "with --label": ("id,reason\na,fraud\n", ["--fraud-value", "fraud"]),
    "line 3, column 'fraud': expected a label": ("id,fraud\na,x\nb,\n", ["--fraud-value", "x"]),
    "--all-fraud cannot be right": ("id,fraud\na,1\nb,0\n", ["--all-fraud"]),
    "line 3, column 'id': expected an id": ("id,fraud\na,0\n,1\n", []),
    "rounded this id to '8.81533E+15'": ("id\na\n8.81533E+15\n", []),
    "may have lost digits": ("id\n9007199254740994.0\n", []),
    "'#N/A' stands for a missing id": ("id\na\n#N/A\n", []),
    "row of totals": ("id\na\nTotal\nb\n", []),
    "line 2, column 'day': 'a' has another outcome": (
        "id,fraud,day\na,1,2026-03-09\nb,0,2026-03-05\na,0,2026-03-01\n",
        [],
    ),
    "which is the newer": ("id,fraud,day\na,1,03/04/26\na,0,04/03/26\n", []),
    "1 to 256 characters": (f"id\n{'x' * 257}\n", []),
}


@pytest.mark.parametrize(("cause", "case"), REFUSED.items(), ids=REFUSED)
def test_an_unclear_file_names_the_cause_and_records_nothing(log, cause, case):
    assert cause in log.load(case[0], *case[1], status=1).err
    assert log.outcomes() == {}


def test_our_own_files_find_every_logged_id(database, run):
    ids = ["-Xk3_a9", "'-Xk3_a9", "=1+1", "+1", " padded ", "1001.0", "1E+5", "Total", "null"]
    log, frame = Log(database, run), pl.DataFrame({"id": ids, "Class": 1})
    log.scored(*ids)
    writer.write([frame], frame.schema, Path("export.csv"))
    assert log.load(Path("export.csv")).out == "Recorded 9 outcomes, 9 of them fraud.\n"
    assert log.outcomes() == dict.fromkeys(ids, 1)


def test_ids_stored_as_floats_are_read_while_they_are_exact(log):
    pl.DataFrame({"id": [1001.0, 9e15]}).write_parquet("exact.parquet")
    pl.DataFrame({"id": [7.0, 9.1e15]}).write_parquet("rounded.parquet")
    log.load(Path("exact.parquet"))
    assert "row 2, column 'id'" in log.load(Path("rounded.parquet"), status=1).err
    assert log.outcomes() == {"1001": 1, "9000000000000000": 1}


def test_columns_of_any_type_are_shown(log):
    forever = pl.Series([2**62]).cast(pl.Datetime)
    pl.DataFrame({"id": "x", "won_at": forever, "case_id": b"\xff", "tags": [[1]]}).write_parquet(
        "f"
    )
    message = log.load(Path("f"), status=1).err
    assert "'won_at': '+148108-" in message
    assert "'tags': 'List(Int64)'" in message


def test_the_receipt_counts_changed_outcomes_totals_and_unknown_ids(log):
    log.load("id\na\nb\n")
    assert log.load("id,fraud\na,1\nb,0\nc,1\nTotal,2\n").out.splitlines() == [
        "Recorded 3 outcomes, 2 of them fraud.",
        "1 of them changed an earlier outcome.",
        "Passed over 1 row of totals.",
        "1 unknown ids are kept until their decisions come: 'c'",
    ]


@pytest.mark.parametrize("content", ["id\na\n", "id\n"])
def test_a_mistyped_database_is_not_created(log, content):
    log.url = log.url.replace("log.db", "lgo.db")
    assert "no decision log" in log.load(content, status=1).err
    assert not Path("lgo.db").exists()
