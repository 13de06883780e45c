import os
import shutil
import subprocess

import pytest

from fraudscore import artifact
from fraudscore.store.promotion import Store
from tests.app.runtime.test_history import requests
from tests.app.runtime.test_trial_history import other_keys
from tests.payments import ROWS, history_model
from tests.support import ADMIN, BIN, GAUSSIAN

# For a longer run by hand, as in FUZZ_SEED=2 FUZZ_EXAMPLES=300.
SEED, EXAMPLES = os.environ.get("FUZZ_SEED", "1"), os.environ.get("FUZZ_EXAMPLES", "25")


def test_each_scoring_example_works_when_sent(server):
    sent = 0
    for path, operations in server.get("/openapi.json").json()["paths"].items():
        operation = operations.get("post", {})
        content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        if "example" in content and path.startswith(("/score", "/v2")):
            names = {p["name"]: p["example"] for p in operation["parameters"] if p["in"] == "path"}
            assert server.post(path.format(**names), json=content["example"]).status_code == 200
            sent += 1
    assert sent == 4
    assert server.get("/docs").status_code == 200


def fuzz(server, directory, *options):
    """Run schemathesis, which fails on a 500 and on an answer outside the schema."""
    checks = "not_a_server_error,status_code_conformance,"
    checks += "content_type_conformance,response_schema_conformance"
    command = [BIN / "schemathesis", "run", f"{server.url}/openapi.json", "--checks", checks]
    command += ["--phases", "examples,fuzzing", "--suppress-health-check", "all"]
    command += ["--seed", SEED, "--max-examples", EXAMPLES]
    command += ["--header", "Authorization: Bearer admin-secret", *options]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert server.metric("requests_total", status="200") > 0


def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(serve, tmp_path):
    (tmp_path / "models").mkdir()
    shutil.copy(GAUSSIAN, tmp_path / "models")
    fuzz(serve(admin_token="admin-secret", database="sqlite:///log.db"), tmp_path)


@pytest.mark.usefixtures("lightgbm")
def test_schemathesis_finds_none_with_raw_payments_a_history_and_a_trial(serve, run, tmp_path):
    store = Store(tmp_path / "models")
    _, tried = (store.add(artifact.encode(m)).version for m in (history_model(), other_keys()))
    ROWS.write_csv("past.csv")
    for model in ("models", tried):
        run("history", "load", model, "past.csv", "--database", "sqlite:///log.db")
    store.start_trial(tried, 0.5)
    server = serve(admin_token="admin-secret", database="sqlite:///log.db", database_wait=20)
    answers = server.post("/score/batch", json=requests(ROWS[-600:].drop("payment"))).json()
    assert {answer["model_version"] == tried for answer in answers} == {True, False}
    # These two would end the trial. The test above covers them.
    fuzz(server, tmp_path, "--exclude-path-regex", "^/models/(trial|threshold)$")
    assert server.get("/monitor", headers=ADMIN).json()["trial"]["payments"] > len(answers)
