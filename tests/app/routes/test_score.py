import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fraudscore
from fraudscore import artifact
from tests.support import BIN, ENSEMBLE, FRAUD, GAUSSIAN, LEGITIMATE, made_up, same, sample, trained

MODEL = fraudscore.load(GAUSSIAN)
X = sample().values
ROWS = [dict(zip(MODEL.features, row, strict=True)) for row in X.tolist()]


def with_text(**cells):
    """The legitimate request, with some values written exactly as given."""
    texts = {key: json.dumps(value) for key, value in LEGITIMATE.items()} | cells
    return "{" + ", ".join(f'"{key}": {text}' for key, text in texts.items()) + "}"


def fault(response, status=422):
    assert response.status_code == status, response.text
    return json.loads(response.text, parse_constant=pytest.fail)["detail"][0]


def test_the_examples_are_told_apart(server):
    fraud, legitimate = (server.post("/score", json=row).json() for row in (FRAUD, LEGITIMATE))
    assert list(fraud) == [
        "id",
        "log2_ratio",
        "label",
        "threshold",
        "decision",
        "probability",
        "model_version",
    ]
    assert (fraud["label"], fraud["decision"], fraud["id"]) == (1, "block", "tx-2")
    assert (legitimate["label"], legitimate["decision"]) == (0, "allow")
    assert (fraud["model_version"], fraud["threshold"]) == (MODEL.version, MODEL.threshold)
    assert server.model["pretrained"]
    assert "pretrained" in server.log


def test_one_row_a_batch_and_the_library_agree(server):
    batch = server.post("/score/batch", json=ROWS + ROWS).json()
    assert same([answer["log2_ratio"] for answer in batch], np.tile(MODEL.log2_ratio(X), 2))
    assert server.post("/score", json=ROWS[9]).json() == pytest.approx(batch[9])
    for answer in batch:
        review = "review" if answer["log2_ratio"] >= MODEL.review_threshold else "allow"
        assert answer["decision"] == (
            "block" if answer["log2_ratio"] >= MODEL.threshold else review
        )
    assert server.post("/score/batch", json=[]).json() == []


def test_requests_scored_together_each_get_their_own_answer(server):
    def send(i):
        row = ROWS[i] | {"id": i} | ({"V5": 1e300} if i % 7 == 0 else {})
        return server.post("/score", json=row, params={"threshold": i % 3})

    with ThreadPoolExecutor(24) as pool:
        for i, response in enumerate(pool.map(send, range(600))):
            if i % 7 == 0:
                assert fault(response)["loc"] == ["body", "V5"]
            else:
                assert (response.json()["id"], response.json()["threshold"]) == (i, i % 3)
                assert same([response.json()["log2_ratio"]], MODEL.log2_ratio(X[i]))


def test_the_threshold_comes_from_the_request_then_the_setting(serve):
    server = serve("--threshold", "-1e3", review_threshold=-2000)
    answer = server.post("/score", json=LEGITIMATE).json()
    assert (answer["threshold"], answer["label"]) == (-1000, 1)
    assert server.model["threshold_source"] == server.model["review_threshold_source"] == "setting"
    for threshold, decision in (
        (answer["log2_ratio"], "block"),
        (np.nextafter(answer["log2_ratio"], 0), "review"),
    ):
        response = server.post("/score", json=LEGITIMATE, params={"threshold": float(threshold)})
        assert response.json()["decision"] == decision


def test_names_match_in_any_case_and_numbers_may_be_strings(server):
    expected = server.post("/score", json=FRAUD).json()
    loose = {key.swapcase(): str(value) for key, value in reversed(FRAUD.items())} | {"x": [{}]}
    for _ in range(2):
        body = "\ufeff" + json.dumps(loose)
        assert (
            server.post("/score", content=body, headers={"Content-Type": "text/plain"}).json()
            == expected
        )


@pytest.mark.parametrize("key", ["007", 7, 10**30, "é\n<b>", ""])
def test_an_id_is_echoed_as_sent(server, key):
    assert server.post("/score", json=FRAUD | {"id": key}).json()["id"] == key


@pytest.mark.parametrize(
    "text",
    [
        "NaN",
        "Infinity",
        "-Infinity",
        "1e999",
        '"NaN"',
        '"1e999"',
        '"1_0"',
        "null",
        "true",
        "[1]",
        '""',
        "1e300",
        "9" * 400,
    ],
)
def test_a_bad_value_is_refused_with_its_field_and_row(server, text):
    one = fault(server.post("/score", content=with_text(V3=text)))
    batch = f"[{','.join([with_text()] * 300)},{with_text(V3=text)},{with_text()}]"
    many = fault(server.post("/score/batch", content=batch))
    assert (one["loc"], many["loc"]) == (["body", "V3"], ["body", 300, "V3"])
    assert "V3" in one["msg"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/score", '{"V1": 1}', "missing feature 'V2'"),
        ("/score", with_text(v1="2"), "same field"),
        ("/score", with_text(Threshold="2"), "query parameter"),
        ("/score", with_text(id="1.5"), "id must be"),
        ("/score", with_text(id='"\\u0000"'), "id must be"),
        ("/score", with_text(id='"\\ud800"'), "not valid JSON"),
        ("/score", with_text(x="[" * 900_000), "too deeply"),
        ("/score", with_text()[:-9], "not valid JSON"),
        ("/score", b'{"\xff": 1}', "UTF-8"),
        ("/score", "", "empty"),
        ("/score", f"[{with_text()}]", "/score/batch"),
        ("/score/batch", with_text(), "array"),
        ("/score/batch", "[3]", "row 0"),
        ("/score/batch", "[" * 900_000, "too deeply"),
        ("/score?treshold=1", with_text(), "unknown query parameter 'treshold'"),
        ("/score?threshold=nan", with_text(), "finite"),
        ("/score?threshold=1&threshold=2", with_text(), "twice"),
        ("/score?explain=maybe", with_text(), "true or false"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_a_bad_request_names_its_cause(server, path, body, cause):
    assert cause in fault(server.post(path, content=body))["msg"]


def test_a_far_row_is_scored(server):
    answer = server.post("/score", json=dict.fromkeys(MODEL.features, 1e6)).json()
    assert same([answer["log2_ratio"]], MODEL.log2_ratio([1e6] * 28))


def test_what_is_too_large_is_refused_without_being_held(serve):
    server = serve()
    with server.connect() as connection:
        connection.sendall(b"POST /score HTTP/1.1\r\nHost: x\r\nContent-Length: 16777217\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    for path, body in (
        ("/score/batch", (b" " * 2**20 for _ in range(300))),
        ("/score/batch", json.dumps([*ROWS, *ROWS, ROWS[0]])),
        ("/score/batch", b"[" + b"0," * 8_000_000 + b"0]"),
        ("/score", b"{" + b",".join(b'"%d":0' % i for i in range(1_000_000)) + b"}"),
        ("/v2/models/fraudscore/infer", b'{"inputs":[{"data":[' + b"0," * 8_000_000 + b"0]}]}"),
    ):
        assert server.post(path, content=body).status_code == 413
    assert server.processes()[0].memory_info().rss < 200 * 2**20


@pytest.mark.parametrize("path", [GAUSSIAN, ENSEMBLE])
def test_reasons_add_up_and_come_strongest_first(serve, path):
    answers = (
        serve("--models", path).post("/score/batch?explain=true", json=[FRAUD, LEGITIMATE]).json()
    )
    model = fraudscore.load(path)
    for answer, row in zip(answers, (FRAUD, LEGITIMATE), strict=True):
        reasons = {reason["feature"]: reason["contribution"] for reason in answer["reasons"]}
        x = np.array([[row[name] for name in model.features]])
        assert list(reasons.values()) == sorted(reasons.values(), reverse=True)
        assert same([reasons[name] for name in model.features], model.explain(x)[1][0])
        assert same(answer["base"] + sum(reasons.values()), answer["log2_ratio"])
        assert ("gaussian_log2_ratio" in answer) == (path == ENSEMBLE)


def test_a_model_that_fills_blanks_names_them(serve, tmp_path):
    model = trained(made_up(), fill_blanks=True)
    (tmp_path / "model").write_bytes(artifact.encode(model))
    server, row = serve("--models", "model"), {"a": 1, "b": None, "c": 2, "d": ""}
    answer = server.post("/score", json=row).json()
    _, b, _, d = (column.fill for column in model.inputs.columns)
    assert answer["imputed"] == ["b", "d"]
    assert same([answer["log2_ratio"]], model.log2_ratio([1, b, 2, d]))
    for bad in (row | {"a": "NaN"}, {"a": 1}):
        assert server.post("/score", json=bad).status_code == 422


def test_secrets_guard_their_routes_and_stay_out_of_the_log(serve):
    server = serve(api_key="key-secret", admin_token="admin-secret\n", review_token="review-secret")
    routes = [
        "POST /score",
        "GET /v2",
        "GET /model",
        "GET /console/session",
        "GET /models",
        "GET /metrics",
    ]
    for token, expected in {
        "wrong": [401, 401, 401, 401, 401, 200],
        "key-secret": [200, 200, 200, 403, 403, 200],
        "review-secret": [403, 403, 200, 200, 403, 200],
        "admin-secret": [200, 200, 200, 200, 409, 200],
    }.items():
        headers = {"Authorization": f"Bearer {token}"}
        responses = [
            server.client.request(*route.split(), json=FRAUD, headers=headers) for route in routes
        ]
        assert [response.status_code for response in responses] == expected
    assert server.post("/v2/models/fraudscore/infer").status_code == 401
    assert server.get("/v2/health/ready").status_code == server.get("/healthz").status_code == 200
    assert "secret" not in server.log
    assert str(FRAUD["V1"]) not in server.log


def test_with_no_admin_token_the_admin_routes_say_how_to_turn_them_on(server):
    for response in (server.post("/models/rollback"), server.get("/monitor")):
        assert response.status_code == 403
        assert "FRAUDSCORE_ADMIN_TOKEN" in response.json()["detail"]


def test_added_middleware_covers_the_scoring_routes(serve, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from app.main import app\n"
        "@app.middleware('http')\n"
        "async def mark(request, call_next):\n"
        "    response = await call_next(request)\n"
        "    response.headers['x-seen'] = 'yes'\n"
        "    return response\n"
    )
    response = serve(command=(BIN / "uvicorn", "mine:app")).post("/score", json=FRAUD)
    assert (response.headers["x-seen"], response.json()["label"]) == ("yes", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory map")
def test_a_serving_process_loads_no_training_library(serve):
    server = serve("--models", ENSEMBLE)
    server.post("/score", json=FRAUD).raise_for_status()
    mapped = " ".join(region.path for region in server.processes()[0].memory_maps())
    assert "numba" in mapped
    assert not any(f"/{name}" in mapped for name in ("sklearn", "lightgbm", "_polars", "pandas"))
