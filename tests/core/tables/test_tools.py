"""Files that the real tools write are read as those tools read them back, or refused by name."""

import json
import pickle
import shutil
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import deltalake
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from fraudscore import FraudscoreError
from fraudscore.tables.reader import column_kinds, open_tables
from tests.support import GAUSSIAN, SAMPLE

ROWS = pl.DataFrame(
    {
        "id": ["007", "a,b", 'say "x"', "é", "e"],
        "amount": [1234.5, 0.1 + 0.2, None, -1e-7, 1.096],
        "present": [True, False, True, True, False],
        "country": ["NA", "DE", "a/b c=%", None, "DE"],
        "fraud": [1, 0, 0, 1, 0],
    }
)
BY = ["fraud", "country"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chunks(*paths):
    tables = pickle.loads(pickle.dumps(open_tables([*map(Path, paths)])))  # As Dask sends them.
    return [chunk for table in tables for chunk in table.chunks()]


def read(*paths):
    frames = []
    for chunk in chunks(*paths):
        x = chunk.numbers(["amount", "present"], blanks=["amount"], booleans=["present"])
        columns = [chunk.texts("id"), x[:, 0], x[:, 1] == 1, chunk.texts("country")]
        frames.append(
            pl.DataFrame(dict(zip(ROWS.columns, [*columns, chunk.labels("fraud")], strict=True)))
        )
    return pl.concat(frames).fill_nan(None).cast(ROWS.schema).sort("id")


def check(found, expected=ROWS):
    expected = expected.select(ROWS.columns).cast(ROWS.schema).sort("id")
    amounts = expected["amount"].to_numpy()
    assert found.drop("amount").rows() == expected.drop("amount").rows()
    assert found["amount"].to_numpy() == pytest.approx(amounts, rel=1e-15, nan_ok=True)


def copy(path, options=""):
    rows = ROWS.to_arrow()  # noqa: F841 (DuckDB finds it by name.)
    duckdb.sql(f"COPY rows TO '{path}' {options}")


WRITERS = {
    "pandas.csv": lambda path: ROWS.to_pandas().to_csv(path),
    "pandas-european.csv": lambda path: ROWS.to_pandas().to_csv(path, sep=";", decimal=","),
    "pandas.json": lambda path: ROWS.to_pandas().to_json(path, orient="records", indent=2),
    "pandas.jsonl.gz": lambda path: ROWS.to_pandas().to_json(path, orient="records", lines=True),
    "pandas.xlsx": lambda path: ROWS.to_pandas().to_excel(path, startrow=2, startcol=1),
    "pandas.parquet": lambda path: ROWS.to_pandas().astype("category").to_parquet(path),
    "pandas-parts": lambda path: ROWS.to_pandas().to_parquet(path, partition_cols=["fraud"]),
    "python.json": lambda p: Path(p).write_text(json.dumps(ROWS.to_pandas().to_dict("records"))),
    "polars.csv": ROWS.write_csv,
    "polars-european.tsv": lambda path: ROWS.write_csv(path, separator="\t", decimal_comma=True),
    "polars.json": ROWS.write_json,
    "polars-lines.json": ROWS.write_ndjson,
    "polars.xlsx": ROWS.write_excel,
    "polars-parts": lambda path: ROWS.write_parquet(path, partition_by=BY),
    "pyarrow-parts": lambda path: pq.write_to_dataset(ROWS.to_arrow(), path, BY),
    "duckdb.csv": copy,
    "duckdb.parquet": copy,
    "duckdb.json": lambda path: copy(path, "(ARRAY true)"),
    "duckdb-parts": lambda path: copy(path, "(FORMAT parquet, PARTITION_BY (fraud, country))"),
    "duckdb-csv-parts": lambda path: copy(path, "(FORMAT csv, PARTITION_BY (fraud, country))"),
}


@pytest.mark.parametrize(("name", "write"), WRITERS.items(), ids=WRITERS)
def test_what_a_tool_writes_is_read_whole(name, write):
    write(name)
    check(read(name))


def test_partitions_are_kept_however_their_files_are_named():
    pq.write_to_dataset(ROWS.to_arrow(), "parts", BY)
    back = duckdb.sql("FROM read_parquet('parts/**/*.parquet', hive_types_autocast = false)").pl()
    check(read(*Path("parts").rglob("*.parquet")), back)
    check(read("parts/fraud=0"), back.filter(fraud="0"))
    check(read(shutil.make_archive("parts", "zip", "parts")), back)
    for file in list(Path("parts").rglob("*.parquet")):
        file.rename(file.with_suffix(""))  # As Athena names them.
    Path("parts").rename("_day=1")
    Path("_day=1_$folder$").touch()
    Path("parts.zip").unlink()
    check(read("."), back)


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_an_empty_part_is_passed_over_and_an_empty_file_is_not(suffix):
    Path("out").mkdir()
    Path(f"out/part-00000-c000.{suffix}").touch()
    with pytest.raises(FraudscoreError, match="only empty files"):
        read("out")
    (ROWS.write_csv if suffix == "csv" else ROWS.write_ndjson)(f"out/part-00001-c000.{suffix}")
    check(read("out"))
    check(read(*Path("out").iterdir()))
    Path(f"download.{suffix}").touch()
    with pytest.raises(FraudscoreError, match=f"download.{suffix} is empty"):
        read("out", f"download.{suffix}")


def test_a_delta_table_is_refused_by_name_wherever_it_is_entered():
    deltalake.write_deltalake("lake/table", ROWS.to_arrow(), partition_by=["fraud"])
    deltalake.DeltaTable("lake/table").delete("id = 'e'")
    files = list(Path("lake/table/fraud=0").iterdir())
    archive = shutil.make_archive("lake", "zip", "lake")
    for paths in (["lake"], ["lake/table"], ["lake/table/fraud=0"], files, [archive]):
        with pytest.raises(FraudscoreError, match="is a Delta table"):
            read(*paths)
    pq.write_table(
        deltalake.DeltaTable("lake/table").to_pyarrow_table(engine="datafusion"), "current.parquet"
    )
    check(read("current.parquet"), ROWS[:4])


@pytest.mark.parametrize(
    ("name", "marker"),
    [("Iceberg", "metadata/00001-ab.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")],
)
def test_other_tables_that_keep_deleted_rows_are_refused_by_name(name, marker):
    for path in (Path("table", marker), Path("table/data/0.parquet")):
        path.parent.mkdir(parents=True)
        ROWS.write_parquet(path)
    for path in ("table", "table/data", shutil.make_archive("table", "zip", "table")):
        with pytest.raises(FraudscoreError, match=f"{name} table"):
            read(path)


def test_parquet_types_that_polars_lacks_keep_their_values(run):
    moment, key = datetime(2026, 3, 4, 4, 30, tzinfo=UTC), uuid.UUID(int=2**127 + 5)
    india, wide = pa.timestamp("us", "+05:30"), pa.decimal256(60, 2)
    columns = {
        "time": pa.array([moment], india),
        "berlin": pa.array([moment], pa.timestamp("ms", "Europe/Berlin")),
        "wide": pa.array([Decimal("1234.50")], wide),
        "id": pa.array([key.bytes], pa.uuid()),
        "code": pa.array([5411]).dictionary_encode(),
        "nested": pa.array([{"at": [moment]}], pa.struct([("at", pa.list_(india))])),
        "map": pa.array([[("k", Decimal("1.00"))]], pa.map_(pa.string(), wide)),
        "half": pa.array([0.5], pa.float16()),
        "month": pa.array(pd.period_range("2026-03", periods=1, freq="M").array),
    }
    card = pl.read_csv(SAMPLE, n_rows=1).drop("Time").to_dict(as_series=False)
    pq.write_table(pa.table(columns | card), "types.parquet")
    (chunk,) = chunks("types.parquet")
    assert chunk.frame.select("time", "berlin", "nested").row(0) == (
        moment,
        moment,
        {"at": [moment]},
    )
    assert chunk.numbers(["wide", "code", "half"], blanks=()).tolist() == [[1234.5, 5411, 0.5]]
    assert chunk.texts("id").to_list() == [str(key)]
    assert column_kinds(open_tables([Path("types.parquet")]), ["time", "wide", "nested"]) == {
        "time": "time",
        "wide": "number",
        "nested": "other",
    }
    run("score", GAUSSIAN, "types.parquet", "--out", "scored.parquet")
    assert pl.read_parquet("scored.parquet").select("id", "time").row(0) == (str(key), moment)


def test_a_uuid_from_duckdb_is_its_usual_text():
    duckdb.sql("COPY (SELECT uuid() AS id FROM range(3)) TO 'ids.parquet'")
    expected = [str(key) for (key,) in duckdb.sql("FROM 'ids.parquet'").fetchall()]
    assert chunks("ids.parquet")[0].texts("id").to_list() == expected


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_an_infinite_time_is_written_as_it_was_stored(run, kind):
    ends = "unnest(['infinity', '-infinity', '2026-03-04 12:00', NULL])"
    cards = f"FROM '{SAMPLE}' LIMIT 1"
    duckdb.sql(f"COPY (SELECT *, {ends}::{kind} AS until FROM ({cards})) TO 'ends.parquet'")
    run("score", GAUSSIAN, "ends.parquet", "--out", "scored.csv")
    for until in (pl.read_csv("scored.csv")["until"], chunks("ends.parquet")[0].texts("until")):
        assert until.str.head(10).to_list() == ["infinity", "-infinity", "2026-03-04", None]


def test_a_sheet_ends_before_its_row_of_totals():
    pl.DataFrame({"id": ["a", "b", "Total"], "amount": [1.5, 2, 3.5]}).write_excel("book.xlsx")
    assert [chunk.frame.rows() for chunk in chunks("book.xlsx")] == [[("a", 1.5), ("b", 2)]]


@pytest.mark.parametrize("step", ["Y", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min"])
def test_a_pandas_period_is_the_text_that_pandas_shows(step):
    periods = pd.period_range("2026-01-05 10:30", periods=3, freq=step)
    pd.DataFrame({"p": pd.PeriodIndex([*periods, None])}).to_parquet("periods.parquet")
    assert chunks("periods.parquet")[0].texts("p").to_list() == [*map(str, periods), None]


def test_a_far_date_in_int96_does_not_wrap_around():
    days = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2026, 3, 4, 5, 6, 7, 8)]
    pq.write_table(pa.table({"until": days}), "spark.parquet", use_deprecated_int96_timestamps=True)
    assert chunks("spark.parquet")[0].frame["until"].to_list() == days


def test_a_sheet_gives_dates_as_dates_and_errors_by_row():
    times = [datetime(2026, 3, 4), datetime(2026, 3, 4, 23, 41, 7, 500_000), None]
    days = [date(2026, 3, 4), None, date(9999, 12, 31)]
    with xlsxwriter.Workbook("book.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("Empty")
        hidden, sheet = book.add_worksheet("Lists"), book.add_worksheet("Data")
        hidden.write("A1", "x")
        sheet.activate()
        hidden.hide()
        sheet.write("B2", "Card export")
        sheet.write_row("B4", ["time", "day", "id", "mixed"])
        cells = [times, days, [1001, 8815330000000001, 7], [1.5, "2.25", "oops"]]
        for column, values in zip("BCDE", cells, strict=True):
            sheet.write_column(f"{column}5", values)
    (chunk,) = chunks("book.xlsx")
    assert (chunk.frame["time"].to_list(), chunk.frame["day"].to_list()) == (times, days)
    assert chunk.texts("id").to_list() == ["1001", "8.815330000000001E+15", "7"]
    with pytest.raises(FraudscoreError, match="row 7, column 'mixed'"):
        chunk.numbers(["mixed"], blanks=())


def test_two_sheets_are_refused_by_name():
    with xlsxwriter.Workbook("book.xlsx") as book:
        ROWS.write_excel(book, "March")
        ROWS.write_excel(book, "April")
    with pytest.raises(FraudscoreError, match="2 sheets of data, 'March', 'April'"):
        read("book.xlsx")


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_that_is_not_rows_is_refused_with_the_remedy(orient, indent):
    ROWS.to_pandas().to_json("rows.json", orient=orient, indent=indent)
    with pytest.raises(FraudscoreError, match="orient='records'"):
        read("rows.json")
