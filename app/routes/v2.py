"""The routes of the Open Inference Protocol (V2)."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request
from starlette.types import Scope

from app.codecs.json_text import MAX_ROWS
from app.codecs.query import parse_query
from app.codecs.v2 import payments, responses, tensors
from app.codecs.v2.columns import Columns
from app.codecs.v2.messages import NAME, OUTPUTS
from app.errors import InvalidError, NotFoundError
from app.http import access
from app.http.errors import JSON, Reply
from app.routes.dependencies import TheService, needs
from app.routes.score import claimed
from app.runtime.live import Live
from app.service import Service
from fraudscore import __version__
from fraudscore.inputs.description import NUMERIC
from fraudscore.inputs.names import listing
from fraudscore.model import Model

MODEL_PATHS = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
_LENGTH = b"inference-header-content-length"
_BINARY = (b"content-type", b"application/octet-stream")

router = APIRouter(tags=["Open Inference Protocol"])


def _live(service: Service, scope: Scope) -> Live:
    live, path = service.live(), scope["path_params"]
    if (name := path["name"]) != NAME:
        raise NotFoundError(f"there is no model {listing([name])}; this server's is {NAME!r}")
    if (version := path.get("version", live.model.version)) != live.model.version:
        raise NotFoundError(f"version {listing([version])} is not the live one")
    return live


def tensors_of(model: Model) -> list[dict[str, Any]]:
    """The input tensors to send: one for each input of raw payments, or else one for them all."""
    if not model.inputs.is_raw:
        return [{"name": "features", "datatype": "FP64", "shape": [-1, len(model.columns)]}]
    return [
        {"name": c.name, "datatype": "FP64" if c.kind in NUMERIC else "BYTES", "shape": [-1]}
        for c in model.inputs.columns
    ]


async def infer(service: Service, scope: Scope, body: bytes) -> Reply:
    live, query = _live(service, scope), parse_query(scope["query_string"])
    if query.explain:
        raise InvalidError(["query", "explain"], "only /score and /score/batch give reasons")
    if "version" in scope["path_params"]:
        live = live.alone
    model = live.model
    request, arrays = tensors.decode(body, dict(scope["headers"]).get(_LENGTH), len(model.columns))
    columns = Columns(request.inputs, arrays, model.columns)
    if query.threshold is None and request.parameters:
        query = query._replace(threshold=request.parameters.threshold)
    key = None
    if service.log and not query.dry_run:
        key = request.id = request.id or service.log.new_id()
    elif service.log and model.inputs.roles.keys:  # A dry run of a known id sees what it first saw.
        key = request.id or service.log.new_id()
    elif live.trial:  # A trial picks its share by id. Invalid ids are ignored, not refused.
        from fraudscore.trials.share import UNNAMED

        with suppress(InvalidError):
            payments.ids(model.inputs, columns, UNNAMED)
            key = request.id or UNNAMED
    slices = claimed(scope, live, query, payments.slices(model.inputs, columns, key))
    parts = await service.pipeline.run(live, slices, query)
    body, length = responses.encode(request, parts)
    return 200, JSON if length is None else (_BINARY, (_LENGTH, b"%d" % length)), body


@router.get("/v2", dependencies=needs(access.SCORE))
async def server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data", "model_configuration"]
    return {"name": NAME, "version": __version__, "extensions": extensions}


@router.get("/v2/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/v2/health/ready")
async def server_ready(service: TheService) -> dict[str, bool]:
    service.live()
    return {"live": True, "ready": True}


@router.get(MODEL_PATHS[0] + "/ready")
@router.get(MODEL_PATHS[1] + "/ready")
async def model_ready(service: TheService, request: Request) -> dict[str, Any]:
    _live(service, request.scope)
    return {"name": NAME, "ready": True}


@router.get(MODEL_PATHS[0], dependencies=needs(access.SCORE))
@router.get(MODEL_PATHS[1], dependencies=needs(access.SCORE))
async def model_metadata(service: TheService, request: Request) -> dict[str, Any]:
    model = _live(service, request.scope).model
    return {
        "name": NAME,
        "versions": [model.version],
        "platform": f"fraudscore_{model.kind}",
        "inputs": tensors_of(model),
        "outputs": [
            {"name": name, "datatype": kind, "shape": [-1]} for name, kind in OUTPUTS.items()
        ],
    }


@router.get(MODEL_PATHS[0] + "/config", dependencies=needs(access.SCORE))
@router.get(MODEL_PATHS[1] + "/config", dependencies=needs(access.SCORE))
async def model_config(service: TheService, request: Request) -> dict[str, Any]:
    """The metadata in the form that Triton's tools read, where `dims` leaves out the rows."""
    metadata = await model_metadata(service, request)
    config = {"name": NAME, "platform": metadata["platform"], "max_batch_size": MAX_ROWS}
    for side in ("input", "output"):
        config[side] = [
            {
                "name": tensor["name"],
                "data_type": f"TYPE_{tensor['datatype']}".replace("BYTES", "STRING"),
                "dims": tensor["shape"][1:],
            }
            for tensor in metadata[f"{side}s"]
        ]
    return config
