"""The OpenAPI document: FastAPI's, plus the scoring routes as the live model has them."""

import copy
from datetime import UTC, datetime
from typing import Any

import msgspec

from app.codecs.json_text import MAX_ROWS, NUMBER
from app.codecs.v2.messages import NAME, InferenceRequest, InferenceResponse
from app.routes.dependencies import takes
from app.routes.health import LiveModel
from app.routes.v2 import MODEL_PATHS, tensors_of
from fraudscore.answers import Answer
from fraudscore.inputs.description import NUMERIC
from fraudscore.inputs.names import MAX_ID_LENGTH, fold
from fraudscore.model import Model

Json = dict[str, Any]

_ERRORS = {
    "4XX": "401, 403: the token; 408: a stalled body; 409: refused; 413: too large; "
    "415: an unknown Content-Encoding; 422: bad input",
    "503": "Too busy (see Retry-After), no model yet, or a decision log that is not available",
}
# These are refused until they are edited. Left to itself, /docs would offer zeros and `true`, and
# one click would put those thresholds live or record a fraud.
_TO_FILL_IN = {
    "/models/threshold": {"block": "A NUMBER", "review": "A NUMBER"},
    "/outcomes": [{"id": "tx-1", "fraud": "true OR false"}],
}
_IN_PATH = {"in": "path", "required": True, "schema": {"type": "string"}}
_QUERY = [
    {"name": name, "in": "query", "schema": {"type": kind}, "description": description}
    for name, kind, description in (
        ("threshold", "number", "The block threshold for this request"),
        ("dry_run", "boolean", "Score, but record and count nothing"),
        ("explain", "boolean", "Add the reasons"),
    )
]


def document(generated: Json, model: Model | None) -> Json:
    result = copy.deepcopy(generated)
    _, structs = msgspec.json.schema_components(
        [Answer, LiveModel, InferenceRequest, InferenceResponse],
        ref_template="#/components/schemas/{name}",
    )
    structs["Answer"]["required"].remove("id")
    result["paths"]["/model"]["get"]["responses"]["200"] = _response("Live", _ref("LiveModel"))
    faults = {"type": "array", "items": _ref("ValidationError")}
    result["components"]["schemas"] |= structs | {
        "Error": _object(detail={"anyOf": [{"type": "string"}, faults]}),
        "InferenceError": _object(error={"type": "string"}),
    }
    if model:
        result["components"]["schemas"]["Transaction"] = _transaction(model)
        result["paths"] = _scoring_paths(model) | result["paths"]
    for path, example in _TO_FILL_IN.items():
        content = result["paths"][path]["post"]["requestBody"]["content"]
        content["application/json"]["example"] = example

    examples = {"name": NAME, "version": model.version if model else ""}
    for path, operations in result["paths"].items():
        is_v2 = path.startswith("/v2")
        for operation in operations.values():
            operation["responses"].pop("422", None)
            error = _ref("InferenceError" if is_v2 else "Error")
            operation["responses"] |= {s: _response(text, error) for s, text in _ERRORS.items()}
            operation.setdefault("parameters", []).extend(
                {"name": name, **_IN_PATH, "example": example}
                for name, example in examples.items()
                if is_v2 and f"{{{name}}}" in path
            )
    return result


def _scoring_paths(model: Model) -> Json:
    row = {model.inputs.roles.id: "tx-1"} | (usual := usual_payment(model))
    tensors = tensors_of(model)
    for tensor in tensors:
        cells = [usual.get(name, 0) for name in model.columns]
        data = [usual[tensor["name"]]] if model.inputs.is_raw else cells
        tensor |= {"shape": [1, *tensor["shape"][1:]], "data": data}
    one = _ref("Transaction"), _ref("Answer")
    many = [{"type": "array", "items": schema, "maxItems": MAX_ROWS} for schema in one]
    messages = _ref("InferenceRequest"), _ref("InferenceResponse")
    paths: Json = {}
    for path, summary, example, (body, answer) in (
        ("/score", "Score one payment", row, one),
        ("/score/batch", "Score many, in order", [row], many),
        *((f"{path}/infer", "Infer", {"inputs": tensors}, messages) for path in MODEL_PATHS),
    ):
        is_v2 = path.startswith("/v2")
        operation: Json = takes(body) | {
            "tags": ["Open Inference Protocol" if is_v2 else "Scoring"],
            "summary": summary,
            "parameters": _QUERY[: 2 if is_v2 else 3],
            "security": [{}, {"HTTPBearer": []}],
            "responses": {"200": _response("Scored", answer)},
        }
        operation["requestBody"]["content"]["application/json"]["example"] = example
        if is_v2:
            operation["responses"]["200"]["content"]["application/octet-stream"] = {}
        paths[path] = {"post": operation}
    return paths


def usual_payment(model: Model) -> Json:
    """An example of each input, under the name that a tensor has for it."""
    medians = dict(zip(model.feature_names, model.reference.edges[:, 4].tolist(), strict=False))
    names = {fold(name): name for name in model.columns}
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return {
        names[fold(c.name)]: float(f"{medians[c.name]:.4g}")
        if c.kind in NUMERIC
        else now
        if c.kind == "time"
        else "example"
        for c in model.inputs.columns
    }


def _transaction(model: Model) -> Json:
    number: list[Json] = [{"type": "number"}, {"type": "string", "pattern": f"^{NUMBER.pattern}$"}]
    forms: dict[str, list[Json]] = {
        "number": number,
        "boolean": [{"type": "boolean"}, *number],
        "time": [{"type": "string", "format": "date-time"}, {"type": "number"}],
    }
    text, blank = [{"type": ["string", "number", "boolean"]}], [{"type": "null"}]
    schema = _object(
        **{
            c.name: {"anyOf": forms.get(c.kind, text) + blank * c.accepts_blanks}
            for c in model.inputs.columns
        }
    )
    for name in ("id", model.inputs.roles.id):
        schema["properties"][name] = {
            "type": ["string", "integer", "null"],
            "maxLength": MAX_ID_LENGTH,
        }
    return schema | {
        "description": "Names match in any letter case. Other keys but `threshold` are ignored."
    }


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _response(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
