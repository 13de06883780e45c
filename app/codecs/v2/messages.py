"""The messages of the Open Inference Protocol, and its types of data."""

from typing import Annotated, Any

import numpy as np
from msgspec import UNSET, Meta, Raw, Struct, UnsetType, field

from fraudscore.inputs.description import MAX_INPUTS
from fraudscore.inputs.names import MAX_ID_LENGTH

NAME = "fraudscore"  # The one model that the server has.
OUTPUTS = {"log2_ratio": "FP64", "label": "INT64", "probability": "FP64"}
DATATYPES: dict[str, np.dtype[Any]] = {
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    "BOOL": np.dtype(bool),
    "BYTES": np.dtype(object),
}
SPARE_COLUMNS = 32  # Room in the largest request for columns that the model does not read.
NO_DATA = Raw(b"null")

Count = Annotated[int, Meta(ge=0)]


class TensorParameters(Struct):
    """The size of a tensor whose bytes follow the JSON."""

    binary_data_size: Count | None = None


class InputTensor(Struct):
    """The payments of a request, one to a row: either all their columns, or the one it names."""

    name: str
    shape: Annotated[list[Count], Meta(min_length=1, max_length=2)]
    datatype: Annotated[str, Meta(extra_json_schema={"enum": list(DATATYPES)})]
    data: Annotated[Raw, Meta(extra_json_schema={"type": ["array", "null"]})] = field(
        default_factory=lambda: NO_DATA
    )
    parameters: TensorParameters | None = None


class OutputParameters(Struct):
    """Whether one output is wanted as bytes."""

    binary_data: bool | None = None


class RequestedOutput(Struct):
    """An output that a request asks for."""

    name: Annotated[str, Meta(extra_json_schema={"enum": list(OUTPUTS)})]
    parameters: OutputParameters | None = None


class RequestParameters(Struct):
    """The options of a whole request."""

    threshold: float | None = None
    binary_data_output: bool = False


class InferenceRequest(Struct):
    """The body of a request to infer."""

    inputs: Annotated[list[InputTensor], Meta(min_length=1, max_length=MAX_INPUTS + SPARE_COLUMNS)]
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
