import csv
import io
import subprocess
from pathlib import Path

import polars as pl
import pytest

import fraudscore
from fraudscore.tables import sources
from tests.support import BIN, ENSEMBLE, GAUSSIAN, SAMPLE, same, sample

TEXT = pl.read_csv(SAMPLE, infer_schema=False)


@pytest.mark.parametrize("out", ["out.csv", "out.csv.gz", "out.tsv", "out.parquet"])
def test_rows_keep_their_order_and_columns_and_gain_the_answer(run, monkeypatch, out):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 100_000)
    ids = [f"{i:05}" for i in range(5000)]
    TEXT.with_columns(id=pl.Series(ids)).write_csv("rows.csv")
    run("score", ENSEMBLE, "rows.csv", "--out", out, "--threshold", "-1e0", "--explain")
    if out.endswith("parquet"):
        scored = pl.read_parquet(out)
    else:
        scored = pl.read_csv(
            out, separator="\t" if "tsv" in out else ",", schema_overrides={"id": pl.String}
        )
    assert scored.columns[:32] == [*TEXT.columns, "id"]
    assert scored["id"].to_list() == ids
    assert same(scored["log2_ratio"], fraudscore.load(ENSEMBLE).log2_ratio(sample().values))
    assert (scored["label"] == (scored["log2_ratio"] >= -1)).all()
    assert same(
        scored.select(pl.sum_horizontal("base", "^contribution_.*$"))["base"], scored["log2_ratio"]
    )


def test_the_fields_are_those_of_the_service(run, server):
    row = pl.read_csv(run("score", GAUSSIAN, SAMPLE).out.encode()).row(0, named=True)
    answer = server.post("/score", json=TEXT.row(0, named=True)).json()
    assert {name: row[name] for name in list(row)[31:]} == pytest.approx(answer)


def test_formulas_stay_text_and_numbers_stay_numbers(run):
    notes = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", " =1", "-12.5", "-1e-3", "a=b", 'x,"y"\nz']
    TEXT[:10].with_columns(pl.Series("=note", notes)).write_csv("rows.csv")
    rows = list(csv.DictReader(io.StringIO(run("score", GAUSSIAN, "rows.csv").out)))
    assert [row["'=note"] for row in rows] == [f"'{note}" for note in notes[:6]] + notes[6:]
    assert [row["V1"] for row in rows] == TEXT["V1"][:10].to_list()


def test_tables_with_different_columns_lose_none_and_overwrite_none(run):
    TEXT[:2].with_columns(label=pl.lit("mine")).write_csv("one.csv")
    pl.read_csv(SAMPLE)[2:4].rename(str.lower).with_columns(note=7).write_parquet("two.parquet")
    scored = pl.read_csv(run("score", GAUSSIAN, "one.csv", "two.parquet").out.encode())
    assert scored["input_label"].to_list() == ["mine", "mine", None, None]
    assert scored["note"].to_list() == [None, None, 7, 7]
    assert same(scored["V1"], sample().values[:4, 0])


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("cell", ["oops", "1e300"])
def test_a_bad_row_leaves_the_old_output_and_no_other_file(run, tmp_path, monkeypatch, cell, out):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 100_000)
    TEXT.with_columns(TEXT["V7"].clone().scatter(4000, cell)).write_csv("rows.csv")
    Path(out).write_text("old")
    assert (
        "line 4002, column 'V7'" in run("score", GAUSSIAN, "rows.csv", "--out", out, status=1).err
    )
    assert Path(out).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"rows.csv", out}


@pytest.mark.slow
def test_a_closed_pipe_ends_it_quietly():
    command = f"'{BIN}/fraudscore' score '{GAUSSIAN}' '{SAMPLE}' | head -n 2"
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (len(result.stdout.splitlines()), result.stderr) == (2, "")
