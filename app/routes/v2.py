"""The routes of the Open Inference Protocol (V2)."""

import asyncio
from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from msgspec import UNSET
from numpy.typing import NDArray
from starlette.exceptions import HTTPException
from starlette.types import Scope

from app.codecs import v2 as tensors
from app.codecs.answers import Scored
from app.http import access
from app.http.endpoint import Reply, parse_query
from app.http.errors import InvalidError, refusal
from app.routes.dependencies import TheService, needs
from app.runtime.live import Live
from app.runtime.service import Service
from fraudscore import __version__
from fraudscore.errors import RowError
from fraudscore.inputs.names import fold, listing
from fraudscore.model import BLOCK

NAME = "fraudscore"
MODEL_PATHS = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
SLICE = 1000  # Rows scored before other requests get a turn.

router = APIRouter(tags=["Open Inference Protocol"])


def _live(service: Service, scope: Scope) -> Live:
    live, path = service.live(), scope.get("path_params", {})
    if (name := path.get("name", NAME)) != NAME:
        raise HTTPException(404, f"there is no model {listing([name])}; this server's is {NAME!r}")
    if (version := path.get("version", live.model.version)) != live.model.version:
        raise HTTPException(404, f"version {listing([version])} is not the live one")
    return live


async def infer(service: Service, scope: Scope, body: bytes) -> Reply:
    live, query = _live(service, scope), parse_query(scope["query_string"])
    if query.explain:
        raise InvalidError(
            ["query", "explain"], "reasons are given by /score and /score/batch only"
        )
    features = live.model.features
    request, x = tensors.decode(
        body, dict(scope["headers"]).get(tensors.HEADER_LENGTH), len(features)
    )
    given = (query.threshold, request.parameters and request.parameters.threshold, live.threshold)
    threshold = next(value for value in given if isinstance(value, float))

    key = request.id
    ids: list[str] = []  # Only the log reads these two.
    amounts: list[float | None] = []
    if service.recorder:
        key = key or service.recorder.new_id()
        ids = [key] if len(x) == 1 else [f"{key}:{row}" for row in range(len(x))]
        amounts = [None] * len(x)
        if "amount" in (folded := [fold(name) for name in features]):
            amounts = [None if np.isnan(a) else a for a in x[:, folded.index("amount")].tolist()]
    parts = []
    for start in range(0, len(x), SLICE):
        if len(x) > SLICE:
            await asyncio.sleep(0)
        rows = slice(start, start + SLICE)
        try:
            parts.append(
                Scored.of(live, x[rows], ids[rows], amounts[rows], threshold, explain=False)
            )
        except RowError as error:
            raise refusal(error).in_row(start + error.row) from None
    await service.record(parts)

    # The kserve client drops `model_version`, and keeps `parameters`.
    parameters: dict[str, Any] = {"model_version": live.model.version, "threshold": threshold}
    if service.recorder:
        parameters["logged"] = all(part.logged for part in parts)
    if live.model.metadata.fill is not None:
        parameters["imputed"] = " ".join(
            features[j] for j in np.flatnonzero(np.isnan(x).any(axis=0))
        )
    response = tensors.InferenceResponse(
        NAME, live.model.version, parameters, UNSET if key is None else key
    )
    columns: dict[str, list[NDArray[Any]]] = {
        "log2_ratio": [part.scores.log2_ratio for part in parts],
        "label": [part.decisions == BLOCK for part in parts],
        "probability": [part.scores.probability for part in parts],
    }
    return tensors.encode(request, response, columns)


@router.get("/v2", dependencies=needs(access.SCORE))
async def server_metadata() -> dict[str, Any]:
    return {"name": NAME, "version": __version__, "extensions": ["binary_tensor_data"]}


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
        "inputs": [{"name": "features", "datatype": "FP64", "shape": [-1, len(model.features)]}],
        "outputs": [
            {"name": name, "datatype": kind, "shape": [-1]}
            for name, kind in tensors.OUTPUTS.items()
        ],
    }
