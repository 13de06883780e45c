import argparse
import re
from importlib import import_module
from pathlib import Path

from benchmarks.bench import Bench
from tests.support import ROOT

SUITES = {
    "requests": "serving:requests",
    "batches": "serving:batches",
    "footprint": "serving:footprint",
    "commands": "commands:commands",
    "ensemble": "commands:ensemble",
    "library": "library:library",
    "engines": "library:engines",
    "detection": "detection:detection",
    "later": "detection:later",
    "mislabelled": "detection:mislabelled",
    "tables": "tables:tables",
    "payments": "payments:payments",
    "scaling": "payments:scaling",
    "history": "history:history",
    "faults": "history:faults",
    "trials": "trials:trials",
    "article": "sources:article",
    "paper": "sources:paper",
    "swaps": "endurance:swaps",
    "changes": "changes:changes",
    "soak": "endurance:soak",
    "proxy": "endurance:proxy",
    "hogs": "limits:hogs",
    "overload": "limits:overload",
    "crashes": "feedback:crashes",
    "volume": "feedback:volume",
    "loop": "feedback:loop",
}

parser = argparse.ArgumentParser(
    prog="python -m benchmarks", description="Needs Linux, 2 cores and wrk."
)
parser.add_argument("data", type=Path, help="creditcard.csv, or the same with .gz")
parser.add_argument("--uci", type=Path, help="the directory of the paper's five data sets")
parser.add_argument("suites", nargs="*", help=f"default: all of {', '.join(SUITES)}")
arguments = parser.parse_intermixed_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")

bench = Bench(arguments.data.resolve(), arguments.uci)
for name in arguments.suites or [name for name in SUITES if arguments.uci or name != "paper"]:
    module, function = SUITES[name].split(":")
    tables = getattr(import_module(f"benchmarks.{module}"), function)(bench)
    text = "\n\n".join(
        "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])
        for heading, *rows in tables
    )
    print(f"\n{name}\n\n{text}", flush=True)
    # Each suite's tables stand between two comments, in whichever page discusses them.
    for page in ROOT.glob("docs/*.md"):
        before, *after = re.split(
            rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", page.read_text(), maxsplit=1
        )
        if after:
            page.write_text(f"{before}{text}\n{after[0]}")
