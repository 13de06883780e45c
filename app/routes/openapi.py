"""The OpenAPI document: FastAPI's, plus the scoring routes as the live model has them."""

import copy
import re
from typing import Any

import msgspec

from app.codecs import v2 as tensors
from app.codecs.answers import ALWAYS, Answer
from app.codecs.payments import MAX_ROWS, NUMBER
from app.routes.dependencies import takes
from app.routes.v2 import MODEL_PATHS, NAME
from fraudscore.inputs.names import MAX_ID_LENGTH
from fraudscore.model import Model

Json = dict[str, Any]

_ERRORS = {
    "4XX": "401, 403: the token; 408: a stalled body; 409: refused; 413: too large; 422: bad input",
    "503": "No model is loaded, or the decision log is not available",
}
_QUERY = [
    {
        "name": "threshold",
        "in": "query",
        "schema": {"type": "number"},
        "description": "For this request",
    },
    {"name": "explain", "in": "query", "schema": {"type": "boolean", "default": False}},
]


def document(generated: Json, model: Model | None) -> Json:
    result = copy.deepcopy(generated)
    _, structs = msgspec.json.schema_components(
        [Answer, tensors.InferenceRequest, tensors.InferenceResponse],
        ref_template="#/components/schemas/{name}",
    )
    structs["Answer"]["required"] = ALWAYS
    for field in structs["Answer"]["properties"].values():
        field.pop("default", None)
    faults = {"type": "array", "items": _ref("ValidationError")}
    result["components"]["schemas"] |= structs | {
        "Error": _object(detail={"anyOf": [{"type": "string"}, faults]}),
        "InferenceError": _object(error={"type": "string"}),
    }
    if model:
        result["components"]["schemas"]["Transaction"] = _transaction(model)
        result["paths"] = _scoring_paths(model) | result["paths"]

    examples = {"name": NAME, "version": model.version if model else ""}
    for path, operations in result["paths"].items():
        is_v2 = path.startswith("/v2")
        for operation in operations.values():
            operation["responses"].pop("422", None)
            for status, description in _ERRORS.items():
                operation["responses"][status] = _response(
                    description, _ref("InferenceError" if is_v2 else "Error")
                )
            if is_v2:
                operation.setdefault("parameters", []).extend(
                    {
                        "name": name,
                        "in": "path",
                        "required": True,
                        "schema": {"type": "string"},
                        "example": examples[name],
                    }
                    for name in re.findall(r"{(\w+)}", path)
                )
    return result


def _scoring_paths(model: Model) -> Json:
    def post(
        tag: str, summary: str, body: Json, example: Any, answer: Json, query: list[Json]
    ) -> Json:
        operation: Json = takes(body) | {
            "tags": [tag],
            "summary": summary,
            "parameters": list(query),
            "security": [{}, {"HTTPBearer": []}],
            "responses": {"200": _response("Scored", answer)},
        }
        operation["requestBody"]["content"]["application/json"]["example"] = example
        return {"post": operation}

    def array(name: str) -> Json:
        return {"type": "array", "items": _ref(name), "maxItems": MAX_ROWS}

    values = [float(f"{value:.4g}") for value in model.gaussian.centre]
    row = {"id": "tx-1", **dict(zip(model.features, values, strict=True))}
    tensor = {
        "inputs": [
            {"name": "features", "datatype": "FP64", "shape": [1, len(values)], "data": values}
        ]
    }
    paths = {
        "/score": post(
            "Scoring", "Score one transaction", _ref("Transaction"), row, _ref("Answer"), _QUERY
        ),
        "/score/batch": post(
            "Scoring", "Score many, in order", array("Transaction"), [row], array("Answer"), _QUERY
        ),
    }
    for path in MODEL_PATHS:
        infer = post(
            "Open Inference Protocol",
            "Infer",
            _ref("InferenceRequest"),
            tensor,
            _ref("InferenceResponse"),
            _QUERY[:1],
        )
        infer["post"]["responses"]["200"]["content"]["application/octet-stream"] = {}
        paths[f"{path}/infer"] = infer
    return paths


def _transaction(model: Model) -> Json:
    forms: list[Json] = [{"type": "number"}, {"type": "string", "pattern": f"^{NUMBER.pattern}$"}]
    if model.metadata.fill is not None:
        forms.append({"type": "null"})
    schema = _object(**{name: {"anyOf": forms} for name in model.features})
    schema["properties"]["id"] = {"type": ["string", "integer", "null"], "maxLength": MAX_ID_LENGTH}
    return schema | {
        "description": "Names match in any letter case. Other keys but `threshold` are ignored."
    }


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _response(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
