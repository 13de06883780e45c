"""Encoding answers as the tensors of a V2 response, in JSON or binary."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET

from app.codecs.v2.messages import (
    DATATYPES,
    NAME,
    OUTPUTS,
    InferenceRequest,
    InferenceResponse,
    OutputTensor,
    TensorParameters,
)
from fraudscore.answers import Answers


def encode(request: InferenceRequest, parts: Sequence[Answers]) -> tuple[bytes, int | None]:
    """The body and, if it ends in binary tensors, the length of the JSON before them."""
    parameters = _parameters(parts)
    key = UNSET if request.id is None else request.id
    response = InferenceResponse(NAME, parameters["model_version"], parameters, key)

    all_binary = bool(request.parameters and request.parameters.binary_data_output)
    wanted = {
        output.name: output.parameters and output.parameters.binary_data
        for output in request.outputs or []
    }
    binary: list[Any] = []
    for name, as_binary in (wanted or dict.fromkeys(OUTPUTS)).items():
        kind = DATATYPES[OUTPUTS[name]]
        pieces = [getattr(part, name).astype(kind, copy=False) for part in parts]
        rows = sum(map(len, pieces))
        output = OutputTensor(name, [rows], OUTPUTS[name])
        if all_binary if as_binary is None else as_binary:
            binary += pieces
            output.parameters = TensorParameters(rows * kind.itemsize)
        else:
            output.data = np.concatenate(pieces).tolist()
        response.outputs.append(output)
    text = msgspec.json.encode(response)
    return (b"".join([text, *binary]), len(text)) if binary else (text, None)


def _parameters(parts: Sequence[Answers]) -> dict[str, Any]:
    """The kserve client drops a response's `model_version`, and keeps these."""
    first = parts[0]
    parameters: dict[str, Any] = {
        "model_version": first.model_version,
        "threshold": first.threshold,
    }
    if first.logged is not UNSET:
        parameters["logged"] = first.logged
    if any(part.history is not UNSET for part in parts):
        parameters["history"] = not any(False in (part.history or ()) for part in parts)
    if first.model.inputs.fillable:
        blank = np.any(
            [part.model.inputs.imputed(part.values).any(axis=0) for part in parts], axis=0
        )
        parameters["imputed"] = " ".join(compress(first.model.inputs.names, blank))
    return parameters if type(first) is Answers else parameters | _in_trial(parts)


def _in_trial(parts: Sequence[Any]) -> dict[str, Any]:
    """A response has one version. If a trial decided only some rows, they are listed beside it."""
    live, trial = parts[0].live, next((part.decided for part in parts if part.decided), None)
    rows, size = [], 0
    for part in parts:
        rows += [size + row for row in part.rows]
        size += len(part.values)
    named = trial if trial and len(rows) == size else live
    found = {"model_version": named.model_version, "threshold": named.threshold}
    if trial and named is live:
        found["trial_version"], found["trial_threshold"] = trial.model_version, trial.threshold
        found["trial_rows"] = " ".join(map(str, rows))
    return found
