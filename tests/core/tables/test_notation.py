import json
import math

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from fraudscore import FraudscoreError
from fraudscore.tables import sources
from fraudscore.tables.reader import column_kinds, open_tables

FORMATS = ["semicolons", "commas", "parquet", "json", "xlsx"]


def table(folder, form, **columns):
    """Cells of text, as a file of this form holds them."""
    frame = pl.DataFrame(columns).with_columns(note=pl.lit("x"))
    path = folder / f"rows.{'csv' if form in ('semicolons', 'commas') else form}"
    match form:
        case "semicolons" | "commas":
            frame.write_csv(path, separator=";" if form == "semicolons" else ",")
        case "xlsx":
            frame.write_excel(path)
        case _:
            getattr(frame, f"write_{form}")(path)
    return open_tables([path])[0]


def numbers(table, blanks=(), **options):
    chunks = table.chunks(numeric=["a"])
    return [x for chunk in chunks for x in chunk.numbers(["a"], blanks=blanks, **options)[:, 0]]


@pytest.fixture(params=FORMATS)
def saved(request, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 7)  # The cell that settles it is in a later chunk.
    return lambda **columns: table(tmp_path, request.param, **columns)


READ = {
    "1,234 0,5": [1.234, 0.5],
    "1,234 0.5": [1234, 0.5],
    "1.234 0,5": [1234, 0.5],
    "1,234 1,234,567": [1234, 1234567],
    "1,234 1234,567": [1.234, 1234.567],
    "1.234,50 -1,5e3": [1234.5, -1500],
    "1\u00a0234,5 1\u202f000": [1234.5, 1000],
    "1'234.50 12'000": [1234.5, 12000],
    "1,23,456.00 7": [123456, 7],
    "$20.90 -$1,000 $-3 ($4.00) $(5) 6": [20.9, -1000, -3, -4, -5, 6],
    "1.234\u00a0€ 2,50€": [1234, 2.5],
    "$1,234.00 $- $(5.00)": [1234, 0, -5],
    "2,50€ -€": [2.5, 0],
    "R$5,00 R$1.000": [5, 1000],
    "\u22122.5 3.5- (4)": [-2.5, -3.5, -4],
}


@pytest.mark.parametrize(("cells", "expected"), READ.items(), ids=READ)
def test_the_column_as_a_whole_shows_how_to_read_it(saved, cells, expected):
    rows = saved(a=cells.split(" "))
    assert column_kinds([rows], ["A"]) == {"A": "number"}
    assert numbers(rows) == expected


REFUSED = {
    "1,234 5": "'1,234' may mean 1.234 or 1234",
    "1.234 5,678": "'1.234' may mean 1.234 or 1234",
    "1.234 950 12.500": "'1.234' may mean 1.234 or 1234",
    "€1.234 €5": "may mean",
    "0.5 0,5": "'0,5' does not fit the decimal point",
    "0,5 0.5": "'0.5' does not fit the decimal comma",
    "$5 €6": "one currency",
    "1.5 1,2,3": "expected a finite number, found '1,2,3'",
    "5 12%": "found '12%'",
    "5 -": "found '-'",
    "5 $": r"found '\$'",
    "5 (-5)": "found",
    "5 true": "found 'true'",
    "5 NA": "'NA' is a blank.*--missing median",
}


@pytest.mark.parametrize(("cells", "cause"), REFUSED.items(), ids=REFUSED)
def test_a_column_that_does_not_show_it_names_the_cause(saved, cells, cause):
    with pytest.raises(FraudscoreError, match=cause):
        numbers(saved(a=cells.split(" ")))


def test_other_numbers_can_show_a_decimal_mark_but_never_a_thousands_separator(tmp_path):
    def first(a, b, c, names="abc"):
        (chunk,) = table(tmp_path, "semicolons", a=[a], b=[b], c=[c]).chunks()
        return chunk.numbers(list(names), blanks=())[0, 0]

    assert first("1,096", "0,5", "2,25") == 1.096
    for case in [
        ("1,096", "0.5", "0.5"),
        ("1.096", "0,5", "0,5"),
        ("1,096", "1,2", "3"),  # One column with commas may hold lists.
        ("1,096", "1,2", "4,7", "a"),  # So may any number of columns that are not used.
    ]:
        with pytest.raises(FraudscoreError, match="may mean"):
            first(*case)


@pytest.mark.parametrize(
    "cells", ["1.234 950.000 12.500", "1.234 950 12.5", "1.234 950", "12.500 950 0.125", "1.500 0"]
)
def test_three_decimals_between_tabs_are_decimals_unless_they_look_like_thousands(tmp_path, cells):
    def read(cells):
        (tmp_path / "rows.tsv").write_text("id\ta\n" + "".join(f"x\t{c}\n" for c in cells.split()))
        return numbers(open_tables([tmp_path / "rows.tsv"])[0])

    assert read(cells) == list(map(float, cells.split()))
    with pytest.raises(FraudscoreError, match=r"may mean.*no thousands separator"):
        read("1.234 950 12.500")


@pytest.mark.parametrize("name", ["rows.json", "rows.xlsx"])
def test_a_stored_number_keeps_its_value_and_settles_nothing(tmp_path, name):
    def read(*cells):
        (tmp_path / "rows.json").write_text(json.dumps([{"a": cell} for cell in cells]))
        with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as book:
            book.add_worksheet().write_column("A1", ["a", *cells])
        return numbers(open_tables([tmp_path / name])[0])

    assert read(1.234, "12,5", 7, "1.234", -2.125) == [1.234, 12.5, 7, 1234, -2.125]
    assert read("12,50 €", 19.99) == [12.5, 19.99]
    with pytest.raises(FraudscoreError, match="'1,234' may mean"):
        read(0.5, "1,234")


def test_three_decimals_alone_are_doubted_between_semicolons(tmp_path):
    assert numbers(table(tmp_path, "commas", a=["1.234", "5"])) == [1.234, 5]
    assert numbers(table(tmp_path, "semicolons", a=["1.234", "5"], b=["1", "0.5"])) == [1.234, 5]
    with pytest.raises(FraudscoreError, match="may mean"):
        numbers(table(tmp_path, "semicolons", a=["1.234", "5"]))


def test_a_decimal_comma_after_rows_that_were_read_with_points_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 2**16)
    with pytest.raises(FraudscoreError, match=r"line 50002.*does not fit the decimal point"):
        numbers(table(tmp_path, "commas", a=["1.234"] * 50_000 + ["1.234,50"]))


@pytest.mark.slow
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'.", "_.", "_,"]),
    st.integers(0, 4),
    st.sampled_from(["{}", "${}", "{} €", "CHF {}"]),
)
def test_a_number_is_read_right_or_called_ambiguous(tmp_path_factory, units, marks, places, form):
    values = [unit / 10**places for unit in units]
    spelling = str.maketrans(",.", marks)
    cells = [form.format(f"{v:,.{places}f}".translate(spelling).replace("_", "")) for v in values]
    rows = table(tmp_path_factory.getbasetemp(), "semicolons", a=cells)
    if places in (0, 3):  # Only then can three digits follow a lone mark.
        try:
            found = numbers(rows)
        except FraudscoreError as error:
            found = values if "may mean" in str(error) else error
    else:
        found = numbers(rows)
    assert found == values


def test_words_for_a_blank_are_blanks_among_numbers_and_text_elsewhere(saved):
    words = ["NA", "NULL", "nan", "NaN", "\\N", "#N/A", "n/a", "None", "<NA>"]
    rows = saved(a=[*words, " 1.5 "])
    assert np.array_equal(numbers(rows, ["a"]), [math.nan] * 9 + [1.5], equal_nan=True)
    assert [text for chunk in rows.chunks() for text in chunk.texts("a")] == [*words, "1.5"]


def test_a_boolean_column_takes_words_and_digits(saved):
    cells = ["True", "false", " TRUE", "t", "0", "1.0"]
    assert numbers(saved(a=cells), booleans=["a"]) == [1, 0, 1, 1, 0, 1]
    with pytest.raises(FraudscoreError, match="expected true or false, found 'maybe'"):
        numbers(saved(a=["true", "maybe"]), booleans=["a"])


def test_columns_are_told_apart_by_their_first_cells_that_are_not_blank(tmp_path):
    columns = {
        "number": ["NA", "1,5", "2", "oops"],
        "boolean": ["", "True", "false", "TRUE"],
        "text": ["NA", "DE", "US", "7"],
        "day": ["2026-03-04", "04.03.2026", "3/4/26", "10:30"],
        "blank": ["", "NULL", "", ""],
    }
    first = table(tmp_path, "json", **{name: [""] for name in columns})
    assert column_kinds([first, table(tmp_path, "commas", **columns)], list(columns)) == {
        "number": "number",
        "boolean": "boolean",
        "text": "text",
        "day": "text",
        "blank": "number",
    }


@pytest.mark.parametrize("blank", ["", "NA", "NULL"])
def test_a_missing_label_is_not_taken_for_legitimate(tmp_path, blank):
    (chunk,) = table(tmp_path, "commas", a=["fraud", blank]).chunks()
    with pytest.raises(FraudscoreError, match=r"line 3.*fill it"):
        chunk.labels("a", ["fraud"])
