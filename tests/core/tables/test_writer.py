import os

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fraudscore.tables import writer
from fraudscore.tables.reader import open_tables


@pytest.mark.slow
@given(st.lists(st.text("'-+=@ \t\r\n\",1.ex", min_size=1, max_size=5), min_size=1, max_size=20))
@example(["-Xk3_a9", "'-Xk3_a9", "''=1", "'-5", "-5", "'quoted'", "O'Neil"])
def test_any_text_reads_back_whole(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "texts.csv"
    frame = pl.DataFrame({"id": texts, "n": "1"})
    writer.write([frame], frame.schema, path)
    assert [
        cell for chunk in open_tables([path])[0].chunks() for cell in chunk.frame["id"]
    ] == texts


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_a_private_file_is_never_readable_by_others(tmp_path, name):
    path, frame, modes = tmp_path / name, pl.DataFrame({"a": [1]}), []
    path.touch()
    path.chmod(0o664)

    def frames():
        modes.extend(os.stat(draft).st_mode & 0o777 for draft in tmp_path.glob(".*"))
        yield frame

    writer.write(frames(), frame.schema, path)
    assert path.stat().st_mode & 0o777 == 0o664
    writer.write(frames(), frame.schema, path, private=True)
    assert (modes, path.stat().st_mode & 0o777) == ([0o664, 0o600], 0o600)
