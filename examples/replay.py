"""Play a labelled file through a running service, as if its rows were today's payments.

    python examples/replay.py FILE.csv --url http://127.0.0.1:8000 > chargebacks.csv

It prints the chargebacks that would follow: the frauds that were not blocked.
"""

import argparse
import os
from pathlib import Path

import httpx
import polars as pl

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file", type=Path)
parser.add_argument("--url", default="http://127.0.0.1:8000")
arguments = parser.parse_args()

rows = pl.read_csv(arguments.file, infer_schema=False).cast(pl.Float64)
rows = rows.with_columns(id=pl.format("{}-{}", pl.lit(arguments.file.stem), pl.row_index()))
key = os.environ.get("FRAUDSCORE_API_KEY")
headers = {"Authorization": f"Bearer {key}"} if key else {}

blocked = []
with httpx.Client(base_url=arguments.url, headers=headers, timeout=60) as client:
    for batch in rows.drop("Class").iter_slices(1000):
        answers = client.post("/score/batch", content=batch.write_json()).raise_for_status().json()
        blocked += [answer["decision"] == "block" for answer in answers]

missed = rows.filter(pl.col("Class") == 1, ~pl.Series(blocked))
print(missed.select("id").write_csv(), end="")
