import shutil
import subprocess

from tests.support import BIN, GAUSSIAN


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


def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(serve, tmp_path):
    (tmp_path / "models").mkdir()
    shutil.copy(GAUSSIAN, tmp_path / "models")
    server = serve(admin_token="admin-secret", database="sqlite:///log.db")
    checks = "not_a_server_error,status_code_conformance,"
    checks += "content_type_conformance,response_schema_conformance"
    options = [
        "--checks",
        checks,
        "--phases",
        "examples,fuzzing",
        "--seed",
        "1",
        "--max-examples",
        "25",
    ]
    options += ["--header", "Authorization: Bearer admin-secret", "--suppress-health-check", "all"]
    command = [BIN / "schemathesis", "run", f"{server.url}/openapi.json", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert server.metric("requests_total", status="200") > 0
