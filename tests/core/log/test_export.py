import io
import os

import polars as pl
import pytest

import fraudscore
from tests.core.log.test_migrations import execute
from tests.support import FORMATS, GAUSSIAN, SAMPLE

EXPORT = ["export", "--settled", 0, "--database", "sqlite:///log.db", "--blocked"]


def test_an_export_says_what_it_estimated_and_what_it_left_out(serve, run):
    rows = pl.read_csv(SAMPLE).with_columns(id=pl.format("-x{}", pl.row_index()))
    server = serve(database="sqlite:///log.db", database_wait=20)
    answers = pl.DataFrame(server.post("/score/batch", json=rows.to_dicts()).json())
    blocked = answers.filter(pl.col("decision") == "block")

    run(*EXPORT, "estimate", "--out", "all.parquet")
    assert os.stat("all.parquet").st_mode & 0o777 == 0o600
    estimated = pl.read_parquet("all.parquet").drop_nulls("estimated_probability")
    assert estimated["id"].equals(blocked["id"])
    assert estimated["estimated_probability"].to_list() == pytest.approx(
        blocked["probability"].to_list()
    )
    assert estimated["Class"].sum() == pytest.approx(blocked["probability"].sum(), abs=20)
    assert "are estimates" in run("train", "all.parquet", "--features", "all").out
    assert fraudscore.load("models").features == [*fraudscore.load(GAUSSIAN).features, "Amount"]

    dropped = pl.read_csv(io.StringIO(run(*EXPORT, "drop").out))
    assert (len(dropped), dropped["blocked_left_out"].sum()) == (5000 - len(blocked), len(blocked))


def test_an_estimate_for_a_log_of_schema_1_takes_the_model_from_the_store(run):
    execute(
        "sqlite:///log.db",
        (FORMATS / "log-1.sqlite.sql").read_text().replace("'review'", "'block'"),
    )
    assert "--models" in run(*EXPORT, "estimate", status=1).err
    assert (
        "Estimated the labels of 1 blocked payment."
        in run(*EXPORT, "estimate", "--models", FORMATS / "store-1").err
    )
