import json
import re
import shutil
import subprocess
import sys

import pytest

from fraudscore.store.promotion import Store
from tests.manual import blocks, follow, shell
from tests.support import ROOT, SAMPLE, free_port


def test_the_readme_works_in_a_fresh_checkout(checkout, need, lightgbm):
    need(shutil.which("make") and shutil.which("curl"), "make and curl")
    serve, request = blocks("README.md", "## Serve", "sh")
    wait = "until curl -s -o /dev/null http://127.0.0.1:8000/readyz; do kill -0 $!; sleep 0.2; done"
    install, _ = blocks("README.md", "## Raw payments", "sh")
    (train,) = blocks("README.md", "## Train", "sh")
    script = f"{serve.strip()} >&2 &\n{wait}\n{request}echo\n{install}{train}"
    output = shell(script, checkout, free_port(), PYTHON=sys.executable, MAKEFLAGS="", ARGS="")
    (promised,) = blocks("README.md", "## Serve", "json")
    assert json.loads(output.splitlines()[0]) == pytest.approx(json.loads(promised))
    assert len((checkout / "scored.csv").read_text().splitlines()) == 5001


def test_the_first_raw_payment_is_flagged_and_has_the_fields_shown(checkout, need, lightgbm):
    need(shutil.which("curl"), "curl")
    _, commands = blocks("README.md", "## Raw payments", "sh")
    (shown,) = blocks("README.md", "## Raw payments", "json")
    answer = json.loads(shell(commands, checkout, free_port()).splitlines()[-1])
    assert answer.keys() == json.loads(shown).keys()
    assert answer["history"]
    assert answer["decision"] != "allow"


def test_the_feedback_loop_works_as_written(tmp_path, need, lightgbm):
    need(shutil.which("curl"), "curl")
    output = follow("docs/feedback.md", "## The loop, step by step", tmp_path, DATA=str(SAMPLE))
    assert "difference, paired" in output
    assert len(Store(tmp_path / "loop/models").pointer().trail()) == 2


def test_raw_payments_work_as_written(tmp_path, need, lightgbm):
    need(shutil.which("curl"), "curl")
    output = follow("docs/payments.md", "## From a CSV to a retrained model", tmp_path)
    assert '"history":true' in output
    assert len(Store(tmp_path / "demo/models").pointer().trail()) == 2


def test_the_library_example_works(checkout):
    (code,) = blocks("docs/scoring.md", "## The library", "python")
    assert "of 5000" in subprocess.check_output(
        [sys.executable, "-c", code], cwd=checkout, text=True
    )


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme]
