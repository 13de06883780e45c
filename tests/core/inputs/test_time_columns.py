import doctest
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudscore import FraudscoreError
from fraudscore.inputs import categories, dataset, times
from fraudscore.inputs.description import Input, Inputs
from fraudscore.tables.reader import open_tables

INPUTS = Inputs((Input("t", "time"),))
MOMENTS = [datetime(2026, 3, 4, 0, 5, tzinfo=UTC), datetime(2026, 3, 25, 14, 30, tzinfo=UTC)]


def read(cells):
    return dataset.of_frame(INPUTS, pl.DataFrame({"t": cells})).time.tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-03-04 00:05:00", "2026-03-25T14:30:00.000"],
        ["2026-03-04T05:35:00+05:30", "2026-03-25T14:30Z"],
        ["2026-03-04 00:05:00 UTC", "2026-03-25 16:30:00+02"],
        ["04/03/2026 00:05", "25/03/2026 14:30"],
        ["4.3.26 0:05:00", "25.3.26 14:30:00"],
        ["3/4/26 12:05 AM", "3/25/2026 2:30:00 pm"],
        ["2026/3/4 0:05", "2026/03/25 14:30"],
        ["4 Mar 2026 00:05", "25-March-26 14:30:00"],
        ["Mar 4, 2026, 12:05 AM", "March 25 2026 14:30"],
        ["1772582700", "1774449000.0"],
        [1772582700, 1774449000000],
        [1772582700 * 10**6, 1774449000 * 10**9],
        ["2026-03-04 00:05:00.000 +0000", "2026-03-25 09:30:00 -05:00"],
        pl.Series(MOMENTS).dt.convert_time_zone("Asia/Kolkata"),
        pl.Series(MOMENTS).dt.replace_time_zone(None).dt.cast_time_unit("ns"),
    ],
    ids=str,
)
def test_each_spelling_gives_the_same_moments(cells):
    assert read(cells) == [moment.timestamp() for moment in MOMENTS]


@given(
    st.lists(st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1)), min_size=1, max_size=4),
    st.sampled_from([None, UTC, timezone(timedelta(minutes=-210))]),
    st.sampled_from(["seconds", "milliseconds", "auto"]),
)
def test_a_file_and_a_request_read_a_time_alike(moments, zone, precision):
    cells = [moment.replace(tzinfo=zone).isoformat(" ", precision) for moment in moments]
    assert read(cells) == [times.from_text(cell) for cell in cells]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["03/04/2026", "04/04/2026"], "day or the month first"),
        (["25/03/2026", "03/25/2026"], "row 1.*03/25/2026"),
        (["2026-02-30"], "expected a time"),
        (["2026-03-04", None], "an empty cell"),
        (["46082.5", "46083.25"], "a spreadsheet's numbers"),
        ([20260304, 20260325], "without their dashes"),
        (pl.Series([2**63 - 1]).cast(pl.Datetime("us")), "infinity"),
        ([20260304000500], "expected a time"),
    ],
)
def test_a_time_that_cannot_be_read_for_sure_names_the_cause(cells, cause):
    with pytest.raises(FraudscoreError, match=cause):
        read(cells)


def test_the_example_of_canonical_text_runs():
    assert doctest.testmod(categories) == (0, 1)


def test_a_file_in_doubt_follows_only_the_other_parts_of_its_folder(tmp_path):
    (tmp_path / "1.csv").write_text("t\n25/03/2026 14:30\n")
    (tmp_path / "2.csv").write_text("t\n04/03/2026 00:05\n")
    tables = open_tables([tmp_path])
    times = dataset.read(tables, dataset.Reader(INPUTS, tables)).time
    assert times.tolist() == [moment.timestamp() for moment in MOMENTS[::-1]]
    with pytest.raises(FraudscoreError, match=r"2\.csv.*day or the month first"):
        dataset.Reader(INPUTS, open_tables([tmp_path / "1.csv", tmp_path / "2.csv"]))
