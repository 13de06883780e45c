import json
import subprocess
import sys
import warnings
from importlib import import_module

import numpy as np
import pytest

import fraudscore
from tests.support import GAUSSIAN, same, sample

MODEL = fraudscore.load(GAUSSIAN)
X = sample().values[:1500]
INFER = "/v2/models/fraudscore/infer"
NO_CLIENTS = "the V2 clients have no wheels for Python 3.15"
KSERVE = """
import asyncio, json, sys
import kserve, numpy

url, rows = sys.argv[1], numpy.array(json.load(sys.stdin))

async def use(binary):
    client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    tensor = kserve.InferInput("x", list(rows.shape), "FP64")
    tensor.set_data_from_numpy(rows, binary_data=binary)
    assert await client.is_server_live(url)
    assert await client.is_server_ready(url)
    assert await client.is_model_ready(url, "fraudscore")
    response = await client.infer(url, kserve.InferRequest("fraudscore", [tensor]), "fraudscore")
    scores = response.get_output_by_name("log2_ratio").as_numpy()
    return response.parameters["model_version"], scores.tolist()

print(json.dumps([asyncio.run(use(binary)) for binary in (True, False)]))
"""


@pytest.fixture
def triton():
    if sys.version_info >= (3, 15):
        pytest.skip(NO_CLIENTS)
    with warnings.catch_warnings(action="ignore"):  # The client's own deprecations.
        return import_module("tritonclient.http")


def request(**changes):
    return {
        "inputs": [
            {"name": "any", "datatype": "FP64", "shape": [2, 28], "data": X[:2].tolist()} | changes
        ]
    }


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(("datatype", "kind"), [("FP32", np.float32), ("FP64", np.float64)])
def test_tritonclient_works(server, triton, binary, datatype, kind):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready("fraudscore", MODEL.version)
        assert not client.is_model_ready("other")
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        assert client.get_model_metadata("fraudscore")["inputs"][0]["shape"] == [-1, 28]
        config = client.get_model_config("fraudscore")
        assert config["max_batch_size"] == 10_000
        assert config["input"] == [{"name": "features", "data_type": "TYPE_FP64", "dims": [28]}]

        tensor = triton.InferInput("x", list(X.shape), datatype).set_data_from_numpy(
            X.astype(kind), binary
        )
        expected = MODEL.score(X.astype(kind).astype(float))
        result = client.infer("fraudscore", [tensor], request_id="r1")
        assert result.get_response()["id"] == "r1"
        assert same(result.as_numpy("log2_ratio"), expected.log2_ratio)
        assert same(result.as_numpy("probability"), expected.probability)

        outputs = [triton.InferRequestedOutput("label", binary_data=binary)]
        result = client.infer(
            "fraudscore", [tensor], MODEL.version, outputs, parameters={"threshold": -110}
        )
        assert (result.as_numpy("label") == (expected.log2_ratio >= -110)).all()
        assert result.as_numpy("log2_ratio") is None
        with pytest.raises(triton.InferenceServerException, match="not the live one"):
            client.infer("fraudscore", [tensor], "1")


@pytest.mark.skipif(sys.version_info >= (3, 15), reason=NO_CLIENTS)
def test_the_kserve_client_works_with_binary_and_json(server):
    """It needs old versions of several libraries, so it gets an environment of its own."""
    command = [sys.executable, "-m", "uv", "run", "--quiet", "--isolated", "--no-project"]
    command += ["--python", sys.executable, "--with", "kserve==0.21.0"]
    command += ["python", "-c", KSERVE, server.url]
    output = subprocess.check_output(command, input=json.dumps(X.tolist()), text=True)
    binary, text = json.loads(output)
    for version, scores in (binary, text):
        assert version == MODEL.version
        assert same(scores, MODEL.log2_ratio(X))


def test_data_may_be_nested_flat_or_empty(server):
    for changes, rows in (
        ({}, 2),
        ({"data": X[:2].ravel().tolist()}, 2),
        ({"shape": [0, 28], "data": []}, 0),
    ):
        assert same(
            server.post(INFER, json=request(**changes)).json()["outputs"][0]["data"],
            MODEL.log2_ratio(X[:rows]),
        )


@pytest.mark.parametrize(
    ("changes", "status", "cause"),
    [
        ({"shape": [28, 2], "data": [0] * 56}, 400, "expected shape [n, 28]"),
        ({"shape": [3, 28]}, 400, "takes 84 values; found 56"),
        ({"shape": [10_001, 28]}, 413, "10,000 rows"),
        ({"datatype": "FLOAT"}, 400, "one of FP16, FP32, FP64"),
        ({"datatype": "INT32"}, 400, "Expected `int | null`, got `float`"),
        ({"datatype": "INT8", "data": [128] * 56}, 400, "out of the range of INT8"),
        ({"datatype": "INT8", "data": [0] * 55 + [None]}, 400, "row 1: V28 must be a finite"),
        ({"datatype": "BYTES", "data": ["1"] * 56}, 400, "must hold numbers"),
        ({"data": [[0] * 27, [0] * 29]}, 400, "each row"),
        ({"data": [0] * 55 + [[0]]}, 400, "mixture"),
        ({"data": [0] * 55 + [None]}, 400, "row 1: V28 must be a finite number"),
        ({"data": [0] * 55 + [float("nan")]}, 400, "finite number"),
        ({"data": [0] * 55 + [True]}, 400, "bool"),
        ({"data": [1e39] * 56, "datatype": "FP32"}, 400, "row 0: V1"),
        ({"data": None}, 400, "either data"),
        ({"data": None, "parameters": {"binary_data_size": 448}}, 400, "0 follow the JSON"),
    ],
)
def test_a_bad_tensor_is_refused_in_the_protocols_form(server, changes, status, cause):
    response = server.post(INFER, content=json.dumps(request(**changes)))
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_a_large_tensor_is_read_and_checked_like_a_small_one(server):
    def send(data):
        return server.post(
            INFER,
            json=request(shape=X.shape, data=data) | {"id": "a", "parameters": {"threshold": 3}},
        )

    nested, flat = X.tolist(), X.ravel().tolist()
    for data in (nested, flat):
        answer = send(data).json()
        assert (answer["id"], answer["parameters"]["threshold"]) == ("a", 3)
        assert same(answer["outputs"][0]["data"], MODEL.log2_ratio(X))
    ragged = [nested[0][1:], [0, *nested[1]], *nested[2:]]
    for data in (ragged, flat[1:], *([*flat[1:], last] for last in (True, None, "1"))):
        assert send(data).status_code == 400


def test_other_faults_take_the_protocols_form_too(server):
    headers = {"Inference-Header-Content-Length": "99999"}
    responses = [
        server.get("/v2/nothing"),
        server.get(INFER),
        server.post(INFER, json=request(), headers=headers),
    ]
    assert [(r.status_code, list(r.json())) for r in responses] == [
        (404, ["error"]),
        (405, ["error"]),
        (400, ["error"]),
    ]


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_may_send_one_tensor_for_each_column(server, triton, binary):
    notes = np.array(["é"] * len(X), object)
    inputs = [triton.InferInput("note", [len(X)], "BYTES").set_data_from_numpy(notes, binary)]
    for j in reversed(range(28)):
        column = triton.InferInput(f"v{j + 1}", [len(X), 1], "FP64")
        inputs.append(column.set_data_from_numpy(X[:, [j]], binary))
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        assert same(client.infer("fraudscore", inputs).as_numpy("log2_ratio"), MODEL.log2_ratio(X))


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_tritonclient_may_compress_its_request(server, triton, algorithm):
    tensor = triton.InferInput("x", list(X.shape), "FP64").set_data_from_numpy(X)
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        result = client.infer("fraudscore", [tensor], request_compression_algorithm=algorithm)
    assert same(result.as_numpy("log2_ratio"), MODEL.log2_ratio(X))
