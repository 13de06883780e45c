"""Decoding and encoding the messages of the Open Inference Protocol (V2), JSON or binary."""

import math
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType, field

from app.codecs.json_text import BOM, MAX_ROWS, check_rows, malformed
from app.codecs.payments import Payments
from app.errors import InvalidError, TooLargeError
from fraudscore.answers import Answers, Id
from fraudscore.arrays import Floats
from fraudscore.inputs.names import AMOUNT, MAX_ID_LENGTH, fold
from fraudscore.model import Model

if sys.version_info < (3, 14):
    import simdjson
else:  # It has no wheels for later versions, and serving must not need a compiler.
    simdjson = None

NAME = "fraudscore"  # The one model that the server has.
SLICE = 1000  # Rows that are scored before other requests get a turn.
OUTPUTS = {"log2_ratio": "FP64", "label": "INT64", "probability": "FP64"}
_TYPES = {
    name: np.dtype(code) for name, code in {"FP32": "<f4", "FP64": "<f8", "INT64": "<i8"}.items()
}

Count = Annotated[int, Meta(ge=0)]


class TensorParameters(Struct):
    """The size of a tensor whose bytes follow the JSON."""

    binary_data_size: Count | None = None


class InputTensor(Struct):
    """The payments of a request, one to a row."""

    name: str
    shape: Annotated[list[Count], Meta(min_length=1, max_length=2)]
    datatype: Literal["FP32", "FP64"]
    data: list[float | list[float | None] | None] | None = None
    parameters: TensorParameters | None = None


class OutputParameters(Struct):
    """Whether one output is wanted as bytes."""

    binary_data: bool | None = None


class RequestedOutput(Struct):
    """An output that a request asks for."""

    name: Literal["log2_ratio", "label", "probability"]
    parameters: OutputParameters | None = None


class RequestParameters(Struct):
    """The options of a whole request."""

    threshold: float | None = None
    binary_data_output: bool = False


class InferenceRequest(Struct):
    """The body of a request to infer."""

    inputs: Annotated[list[InputTensor], Meta(min_length=1, max_length=1)]
    # Short enough to stay an id when a row's number is added.
    id: Annotated[str, Meta(max_length=MAX_ID_LENGTH - 5, pattern="^[^\\u0000]*$")] | None = None
    parameters: RequestParameters | None = None
    outputs: Annotated[list[RequestedOutput], Meta(max_length=len(OUTPUTS))] | None = None


class OutputTensor(Struct):
    """One field of the answers, for every row."""

    name: str
    shape: list[int]
    datatype: str
    data: list[float] | UnsetType = UNSET
    parameters: TensorParameters | UnsetType = UNSET


class InferenceResponse(Struct):
    """The body of the reply."""

    model_name: str
    model_version: str
    parameters: dict[str, str | float | bool]
    id: str | UnsetType = UNSET
    outputs: list[OutputTensor] = field(default_factory=list)


_REQUEST = msgspec.json.Decoder(InferenceRequest)
# For the event loop alone. It keeps its buffers, which take as long to get anew as to fill.
_PARSER = simdjson.Parser() if simdjson else None


def decode(
    body: bytes, header_length: bytes | None, features: int
) -> tuple[InferenceRequest, Floats]:
    """The request, and its tensor as (n, features) with NaN for a null."""
    if header_length is None:
        text, binary = body.removeprefix(BOM), memoryview(b"")
    elif header_length.isdigit() and len(header_length) < 10 and int(header_length) <= len(body):
        text, binary = body[: int(header_length)], memoryview(body)[int(header_length) :]
    else:
        raise _invalid("Inference-Header-Content-Length must be a length within the body")
    # Refused before millions of numbers are made into objects.
    most = MAX_ROWS * features + 1000
    if len(text) > 4 * most and np.count_nonzero(np.frombuffer(text, np.uint8) == ord(",")) > most:
        raise TooLargeError(f"a batch may have up to {MAX_ROWS:,} rows of {features} values")
    try:
        request, values = _in_bulk(text) or (_REQUEST.decode(text), None)
    except msgspec.ValidationError as error:
        raise _invalid(f"{error}; send one FP32 or FP64 tensor of shape [n, {features}]") from None
    except (ValueError, RecursionError) as error:
        raise malformed(text, error) from None

    tensor = request.inputs[0]
    if tensor.shape[-1] != features:
        raise _invalid(f"expected shape [n, {features}], found {tensor.shape}")
    check_rows(rows := math.prod(tensor.shape[:-1]))
    size = tensor.parameters.binary_data_size if tensor.parameters else None
    kind = _TYPES[tensor.datatype]
    if size is None and tensor.data is not None and not binary:
        values = _from_json(tensor.data, rows, features) if values is None else values
    elif size is not None and not tensor.data:
        if not size == len(binary) == rows * features * kind.itemsize:
            raise _invalid(
                f"shape {tensor.shape} of {tensor.datatype} takes {rows * features * kind.itemsize}"
                f" bytes; binary_data_size is {size}, and {len(binary)} follow the JSON"
            )
        values = np.frombuffer(binary, kind)
    else:
        raise _invalid("the tensor needs either data, or binary_data_size and bytes after the JSON")
    if tensor.datatype == "FP32":
        with np.errstate(all="ignore"):  # What it cannot hold becomes infinite, and is refused.
            values = values.astype(kind, copy=False).astype(np.float64)
    return request, values.reshape(rows, features)


def slices(model: Model, tensor: Floats, key: str | None) -> Iterator[Payments]:
    """The payments in a tensor. Only the log needs ids and amounts, and it then gives a `key`."""
    amount = (
        [j for j, name in enumerate(model.columns) if fold(name) == fold(AMOUNT)] if key else []
    )
    for start in range(0, max(len(tensor), 1), SLICE):
        rows = tensor[start : start + SLICE]
        ids: list[Id] = []
        amounts: list[float | None] = [None] * len(rows) if key else []
        if key:
            ids += [key] if len(tensor) == 1 else (f"{key}:{start + i}" for i in range(len(rows)))
        if amount:
            amounts = [a if math.isfinite(a) else None for a in rows[:, amount[0]].tolist()]
        yield model.inputs.by_position(rows, model.columns), ids, amounts


def encode(request: InferenceRequest, parts: Sequence[Answers]) -> tuple[bytes, int | None]:
    """The body and, if it ends in binary tensors, the length of the JSON before them."""
    first = parts[0]
    # The kserve client drops `model_version`, and keeps `parameters`.
    parameters: dict[str, Any] = {
        "model_version": first.model_version,
        "threshold": first.threshold,
    }
    if first.logged is not UNSET:
        parameters["logged"] = first.logged
    if first.model.inputs.may_be_blank:
        blank = np.any([np.isnan(part.values).any(axis=0) for part in parts], axis=0)
        parameters["imputed"] = " ".join(compress(first.model.inputs.names, blank))
    key = UNSET if request.id is None else request.id
    response = InferenceResponse(NAME, first.model_version, parameters, key)

    all_binary = bool(request.parameters and request.parameters.binary_data_output)
    wanted = {
        str(output.name): output.parameters and output.parameters.binary_data
        for output in request.outputs or []
    }
    binary: list[Any] = []
    for name, as_binary in (wanted or dict.fromkeys(OUTPUTS)).items():
        kind = _TYPES[OUTPUTS[name]]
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


def _in_bulk(text: bytes) -> tuple[InferenceRequest, Floats] | None:
    """A large, faultless tensor, parsed straight into an array in under half the time."""
    if _PARSER is None or len(text) < 2**14:
        return None

    def plain(fields: Any, **others: Any) -> dict[str, Any]:
        if len(fields) > 20:  # A look-up takes as long as there are keys.
            raise ValueError
        values = {key: fields[key] for key in fields if key not in others}
        lazy = simdjson.Object | simdjson.Array
        return others | {
            k: msgspec.json.decode(v.mini) if isinstance(v, lazy) else v for k, v in values.items()
        }

    with suppress(ValueError, TypeError, LookupError, AttributeError, RuntimeError):
        document: Any = _PARSER.parse(text)
        (tensor,) = document["inputs"]
        request = msgspec.convert(
            plain(document, inputs=[plain(tensor, data=[])]), InferenceRequest
        )
        data, (rows, features) = tensor["data"], request.inputs[0].shape
        values = np.frombuffer(data.as_buffer(of_type="d"))  # This flattens nested rows.
        is_flat = len(data) == len(values) and not isinstance(data[0], simdjson.Array)
        if len(values) == rows * features and (is_flat or {len(row) for row in data} == {features}):
            return request, values
    return None


def _from_json(data: list[Any], rows: int, features: int) -> Floats:
    if data and isinstance(data[0], list):
        if not all(isinstance(row, list) and len(row) == features for row in data):
            raise _invalid(f"each row of nested data must have {features} values")
        data = list(chain.from_iterable(data))
    if len(data) != rows * features:
        raise _invalid(
            f"shape [{rows}, {features}] takes {rows * features} values; found {len(data)}"
        )
    try:
        # Thrice as fast as np.array.
        return np.frombuffer(struct.Struct(f"{len(data)}d").pack(*data))
    except struct.error:
        if any(isinstance(value, list) for value in data):
            raise _invalid("data must be flat or nested, not a mixture") from None
        return np.array(data, np.float64)


def _invalid(message: str) -> InvalidError:
    return InvalidError(["body"], message)
