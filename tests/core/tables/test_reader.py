import gzip
import json
import zipfile

import numpy as np
import polars as pl
import pytest

from fraudscore import FraudscoreError
from fraudscore.inputs import dataset
from fraudscore.inputs.description import Input, Inputs
from fraudscore.tables import sources
from fraudscore.tables.reader import open_tables

CLEAN = "a,b,Class\n1,-2.5,0\n3,4,1\n100000,0.5,0\n"
X, Y = [[1, -2.5], [3, 4], [1e5, 0.5]], [False, True, False]
FRAME = pl.read_csv(CLEAN.encode())


@pytest.fixture(params=[7, 40, 2**20], autouse=True)
def block_size(request, monkeypatch):
    """Small blocks put a boundary at every awkward place."""
    monkeypatch.setattr(sources, "BLOCK_BYTES", request.param)


def read(path, content=None, blanks=()):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    columns = tuple(Input(name, "number", 0.0 if name in blanks else None) for name in "ab")
    data = dataset.read_labelled(open_tables([path]), Inputs(columns))
    return data.values.tolist(), data.y.tolist()


SAME = {
    "order, case and padding": " CLASS ,B, A\n0,-2.5,1\n1, 4 ,3\n0,0.5,1e+05",
    "index and extra columns": ",a,b,Class,note,\n0,1,-2.5,0,x,7\n1,3,4,1,,8\n2,1e5,.5,0,y,9\n",
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "quoted": '"a","b","Class"\n"1","-2.5","0"\n"3","4","1"\n"1E5","0.5","0"\n',
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n,,\n" + CLEAN.replace("\n", "\n\n , ,\n  \n"),
    "empty rows": CLEAN.replace("\n", "\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing on rows only": "a,b,Class\n1,-2.5,0,\n3,4,1\n1e5,0.5,0,,\n",
    "trailing on the header only": CLEAN.replace("Class", "Class,"),
    "float labels": "a,b,Class\n1,-2.5,0.0\n3,4,1.0\n1e5,0.5,0.0\n",
    "apostrophes": "a,b,Class\n1,-2.5,'0'\n3,4,'1'\n1e5,0.5,'0'\n",
    "words": "a,b,Class\n1,-2.5,false\n3,4,TRUE\n1e5,0.5,False\n",
    "a name like a pattern": "^n$;a;b;Class\nx;1;-2,5;0\ny;3;4;1\nz;1e5;0,5;0\n",
    "pipes": CLEAN.replace(",", "|"),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "a title": "Card export\n\n" + CLEAN,
    "a title as wide as the table": "Card export,,\nShop:,Example Ltd,\n,,\n" + CLEAN,
    "a title with commas": "March 4, 2026, by us, for you\na;b;Class\n1;-2,5;0\n3;4;1\n1e5;0,5;0",
    "comments": "# cards, all of them, with labels, in order\n# version 2\n" + CLEAN,
    "a title that is a sentence": "Cards, labelled, March 2026\n" + CLEAN,
    "a title and a comma in a name": 'Cards\n"n (EUR,net)",' + CLEAN.replace("\n", '\n"1,5",', 3),
    "a note with no name": "a,b,Class,\n1,-2.5,0,\n3,4,1,called bank\n1e5,0.5,0,\n",
    "a count of rows": CLEAN.replace("\n", "\n--,--,-----\n", 1) + "\n(3 rows affected)\n",
    "a closing comment": CLEAN + "# end of report,,\n",
    "joined files": CLEAN.replace("\n3,", "\n(1 row)\n\ufeffa,b,Class\n3,"),
    "totals": "n," + CLEAN.replace("\n", "\nx,", 3) + "Total,100004,2,1\n(4 rows)\n",
    "a last payment at Total": "n,a,b,Class\nEsso,1,-2.5,0\nBP,3,4,1\nTotal,1e5,.5,0\n",
    "joined after Total": "n,a,b,Class\nx,1,-2.5,0\nTotal,3,4,1\nn,a,b,Class\nx,1e5,.5,0\n",
    "joined with totals": "n,a,b,Class\nx,1,-2.5,0\nx,3,4,1\nTotal,4,1.5,1\nn,a,b,Class\n"
    "x,1e5,.5,0\nTotal,1e5,.5,0\n",
    "totals of refunds": "n,a,b,Class\nx,1,(2.5),0\nx,3,4,1\nx,1e5,.5,0\nTotal,100004,2,1\n",
    "a total that counts": "n," + CLEAN.replace("\n", "\nx,", 3) + "Total,3,3,1\n",
    "subtotals": "n,a,b,Class\nx,1,-2.5,0\nSubtotal,1,,\ny,3,4,1\nz,1e5,.5,0\n,Total,2,1\n",
    "a shop named Total": "n,a,b,Class\nTotal,1,-2.5,0\nx,3,4,1\nTotal,1e5,.5,0\n",
    "a path in quotes": "n," + CLEAN.replace("\n", '\n"C:\\",', 3),
    "groups above the names": "Features,,Label\n" + CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas in quotes": 'a,b,Class\n1,"-2,5",0\n3,4,1\n"100.000,0","0,5",0\n',
    "yes and no": "a,b,Class\n1,-2.5,No\n3,4,yes\n1e5,0.5,N\n",
    "a list in a cell": "a;b;Class;n\n1;-2.5;0;p,q,r,s,t\n3;4;1;u,v,w,x,y\n1e5;0.5;0;k,l,m,n,o\n",
    "text": 'n;o,a,b,Class\n"x,\n""y""\n9,9,9,1\n",1,-2.5,0\n5" disk,3,4,1\n7" disk,1e5,0.5,0\n',
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path / "rows.csv", content) == (X, Y)


REFUSED = {
    "line 3, column 'b': the cell is empty": "a,b,Class\n1,2,0\n3,,1\n",
    "line 5, column 'a': expected a finite number, found 'x'": "a,b,Class\n\n1,2,0\n\nx,2,1\n",
    "line 4, column 'a'.*inf": 'a,b,Class,n\n1,2,0,"x\ny"\ninf,2,1,\n',
    "line 2, column 'b'.*(?i:nan)": "a,b,Class\n1,NaN,0\n",
    "line 3, column 'Class'.*'2'": "a,b,Class\n1,2,0\n3,4,2\n",
    "line 2, column 'Class'.*empty": "a,b,Class\n1,2,\n",
    "line 2: 5 fields.*decimal commas": "a,b,Class\n1,5,2,5,0\n",
    "line 3: a short row": "a,b,Class,note\n1,2,0,x\n3,1,0\n",
    "no header": "1,2,0\n3,4,1\n",
    "has no header: line 1": "x,1,2.5,0\ny,3,4,1\n",
    "has no header: line 2": "\nx,0,2.5,0\ny,3,4,1\n",
    "Line 2 looks like the header": "Cards,of,March\n" + CLEAN,
    "line 4.*only some numbers": "n,a,b,Class\nx,1,2,0\ny,3,4,1\nTotal,4,3,1\n",
    "line 3.*row of totals": "n,a,b,Class\nx,1,2,0\nTotal,1,2,\ny,3,4,1\n",
    "line 3: a second header": "a,b,Class\n1,2,0\nb,a,Class\n3,4,1\n",
    "line 2: .*Spark.*escape": 'n,a,b,Class\n"Joe \\"Big\\" Bar",1,2,0\nx,3,4,1\n',
    "line 3: .*Spark": 'n,a,b,Class\nx,3,4,1\n"5\\"",1,2,0\n',
    "line 2: .*check its quotes": 'n,a,b,Class\n"Joe "Big" Bar",1,2,0\nx,3,4,1\n',
    "an Excel workbook": b"PK\x03\x04\x14\x00\xff",
    "line 3: 5 fields": "a,b,Class,x\n1,2,0,7\na,b,Class,y,z\n3,4,1,8,9\n5,6,0,8,9\n",
    "line 3: 4 fields": "a,b,Class\n1,2,0\na,b,Class,note\n3,4,1,x\n5,6,0,y\n",
    "duplicate column name 'A'": "a,b,A,Class\n1,2,3,0\n",
    "missing column 'b'": "a,Class\n1,0\n",
    "UTF-16": CLEAN.encode("utf-16"),
    "line 3: not UTF-8": "a,b,Class,n\n1,2,0,x\n3,4,1,é\n".encode("latin-1"),
    "line 2: a quote is never closed": 'a,b,Class,n\n1,2,0,"x\n3,4,1,y\n',
    "is empty": "\n",
    "no rows": "a,b,Class\n",
    "one class only": "a,b,Class\n1,2,0\n",
}


@pytest.mark.parametrize(("cause", "content"), REFUSED.items(), ids=REFUSED)
def test_a_file_that_cannot_be_read_for_sure_names_the_cause(tmp_path, cause, content):
    with pytest.raises(FraudscoreError, match=cause):
        read(tmp_path / "rows.csv", content)


@pytest.mark.parametrize("above", ["Chargebacks\n", "Report, March\n", "Exported,2026-03-04\n"])
@pytest.mark.parametrize("table", ["id\nx\ny\n", "id,fraud\nx,yes\ny,no\n"])
def test_a_title_above_a_narrow_table_of_ids_is_passed_over(tmp_path, above, table):
    (tmp_path / "rows.csv").write_text(above + table)
    chunks = open_tables([tmp_path / "rows.csv"])[0].chunks()
    assert [cell for chunk in chunks for cell in chunk.texts("id")] == ["x", "y"]


@pytest.mark.parametrize(
    "content",
    [
        "id,label,\np1,1,\np2,0,called bank\np3,1,\n",
        "ref,why,\nx,lost,\ny,twice,called\nz,lost,\n",
        "id,\nx,called\ny,wrote\nz,\n",
        "ref,n,\nx,NA,called\ny,1,\nz,2,\n",
        ",name\nx,p\ny,q\nz,r\n",
        "ref,country\nx,ID\ny,DE\nz,NA\n",
        "0,1,c\nx,y,z\nu,v,w\np,q,r\n",
    ],
)
def test_a_row_of_text_is_not_taken_for_the_header(tmp_path, content):
    (tmp_path / "rows.csv").write_text(content)
    assert sum(len(chunk.frame) for chunk in open_tables([tmp_path / "rows.csv"])[0].chunks()) == 3


def test_a_title_with_a_comma_is_not_the_header_of_two_columns(tmp_path):
    (tmp_path / "rows.csv").write_text("Chargebacks, March 2026\ncharge,fraud\na,1\nb,0\n")
    assert open_tables([tmp_path / "rows.csv"])[0].schema.names() == ["charge", "fraud"]


def test_a_missing_column_does_not_blame_title_rows(tmp_path):
    with pytest.raises(FraudscoreError, match="--features") as caught:
        read(tmp_path / "rows.csv", "Card export\na,Class\n1,0\n")
    assert "title" not in str(caught.value)


def test_a_blank_is_not_a_short_row_even_where_blanks_are_allowed(tmp_path):
    path, both = tmp_path / "rows.csv", ["a", "b"]
    assert np.isnan(read(path, 'n,Class,a,b\n"x,y",0,1,\nz,1,3,4\n', both)[0][0][1])
    with pytest.raises(FraudscoreError, match="line 2: a short row"):
        read(path, 'n,Class,a,b\n"x,y",0,1\nz,1,3,4\n', both)


def test_every_format_gives_the_same_rows(tmp_path):
    FRAME.write_parquet(tmp_path / "rows.parquet")
    with zipfile.ZipFile(tmp_path / "archive.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("creditcard.csv", CLEAN)
        archive.writestr("__MACOSX/._creditcard.csv", "\0")
    lines = [json.dumps(row | ({"late": [1]} if row["a"] > 3 else {})) for row in FRAME.to_dicts()]
    assert read(tmp_path / "rows.parquet") == read(tmp_path / "archive.zip") == (X, Y)
    assert read(tmp_path / "ROWS.CSV.GZ", gzip.compress(CLEAN.encode())) == (X, Y)
    pl.read_csv(CLEAN.encode()).write_parquet(parquet := tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.parquet.gz", gzip.compress(parquet.read_bytes())) == (X, Y)
    for name in ("inside.parquet.gz", "inside.parquet.gzip"):
        assert read(tmp_path / name, parquet.read_bytes()) == (X, Y)
    assert read(tmp_path / "rows.jsonl", "\ufeff" + "\r\n\r\n".join(lines)) == (X, Y)


def test_parts_are_read_in_natural_order_and_none_is_skipped(tmp_path):
    FRAME[0].write_csv(tmp_path / "part-2.csv")
    FRAME[1:].select("Class", "b", "a").write_parquet(tmp_path / "part-10.parquet")
    (tmp_path / "_elsewhere").mkdir()
    (tmp_path / "part-10.parquet").rename(tmp_path / "_elsewhere/rows.parquet")
    (tmp_path / "part-10").symlink_to("_elsewhere")
    (tmp_path / "_SUCCESS").touch()
    assert read(tmp_path) == (X, Y)
    (tmp_path / "part-11.orc").touch()
    with pytest.raises(FraudscoreError, match=r"part-11\.orc: the extension"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("rows.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cannot read"),
        ("rows.csv.gz", CLEAN, "cannot read"),
        ("rows.zip", CLEAN, "cannot read"),
        ("rows.parquet", CLEAN, "cannot read"),
        ("rows.csv", None, "No such file"),
        ("rows.jsonl", '{"a":1,"b":2,"Class":0}\n{"a":true,"b":2,"Class":1}', "line 2, column 'a'"),
        ("rows.jsonl", '{"a":1,"b":2,"Class":0}\n\n{"a":1,"Class":1}', "line 3, column 'b'"),
        ("rows.jsonl", '{"a":1,"b":2,"Class":0}\n{"a":', "line 2: expected one JSON object"),
    ],
)
def test_damage_in_other_formats_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(FraudscoreError, match=cause):
        read(tmp_path / name, content)


@pytest.mark.parametrize("total", ["4.37,0.75,1", "4,1,1"])
def test_a_row_of_rounded_sums_is_not_a_payment(tmp_path, total):
    text = f"n,a,b,Class\nx,1.2345,0.5012,0\ny,3.1332,0.2511,1\nTotal,{total}\n"
    assert read(tmp_path / "rows.csv", text)[0] == [[1.2345, 0.5012], [3.1332, 0.2511]]
