"""Decoding a V2 request, in JSON or binary, into one array for each of its tensors.

Nothing here knows what the tensors mean. An array has its tensor's own type, and BYTES gives
strings. A null is NaN among floats; elsewhere it is None, in an array of objects.
"""

import math
import struct
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import simdjson
from numpy.typing import NDArray

from app.codecs.json_text import BOM, MAX_ROWS, check_rows, malformed
from app.codecs.v2.messages import (
    DATATYPES,
    NO_DATA,
    OUTPUTS,
    SPARE_COLUMNS,
    InferenceRequest,
    InputTensor,
)
from app.errors import InvalidError, TooLargeError
from fraudscore.inputs.names import listing

Array = NDArray[Any]

_REQUEST = msgspec.json.Decoder(InferenceRequest)
_DATA: dict[str, msgspec.json.Decoder[list[Any]]] = {  # By NumPy's letter for the kind of type.
    "f": msgspec.json.Decoder(list[float | list[float | None] | None]),
    "b": msgspec.json.Decoder(list[bool | list[bool | None] | None]),
    "O": msgspec.json.Decoder(list[str | list[str | None] | None]),
    **dict.fromkeys("iu", msgspec.json.Decoder(list[int | list[int | None] | None])),
}
# For the event loop alone. It keeps its buffers, which take as long to get anew as to fill.
_PARSER = simdjson.Parser()


def decode(
    body: bytes, header_length: bytes | None, width: int
) -> tuple[InferenceRequest, list[Array]]:
    """The request, and a flat array for each of its inputs. `width` is the model's columns."""
    if header_length is None:
        text, binary = body.removeprefix(BOM), memoryview(b"")
    elif header_length.isdigit() and len(header_length) < 10 and int(header_length) <= len(body):
        text, binary = body[: int(header_length)], memoryview(body)[int(header_length) :]
    else:
        raise invalid("Inference-Header-Content-Length must be a length within the body")
    most = MAX_ROWS * (width + SPARE_COLUMNS)
    if len(text) > 2 * most and _count_values(text) > most:  # Before they are made into objects.
        raise _too_many(width)
    try:
        request, parsed = _in_bulk(text) or (_REQUEST.decode(text), None)
    except msgspec.ValidationError as error:
        raise invalid(f"this is not a V2 inference request: {error}") from None
    except (ValueError, RecursionError) as error:
        raise malformed(text, error) from None

    if unknown := [output.name for output in request.outputs or () if output.name not in OUTPUTS]:
        raise invalid(f"there is no output {listing(unknown)}; ask for {listing(OUTPUTS)}")
    arrays = []
    for tensor in request.inputs:
        check_rows(tensor.shape[0])
        if (most := most - math.prod(tensor.shape)) < 0:
            raise _too_many(width)
        try:
            array, binary = _array(tensor, binary, parsed)
        except ValueError as error:
            raise invalid(f"tensor {listing([tensor.name])}: {error}") from None
        arrays.append(array)
    if binary:
        raise invalid(f"{len(binary)} bytes after the JSON are in no tensor's binary_data_size")
    return request, arrays


def invalid(message: str) -> InvalidError:
    return InvalidError(["body"], message)


def _array(
    tensor: InputTensor, binary: memoryview, parsed: Array | None
) -> tuple[Array, memoryview]:
    """One tensor's values, and the bytes that are left for the tensors after it."""
    if (kind := DATATYPES.get(tensor.datatype)) is None:
        raise ValueError(f"the datatype must be one of {', '.join(DATATYPES)}")
    size = tensor.parameters.binary_data_size if tensor.parameters else None
    if size is None and tensor.data != NO_DATA:
        values = _from_json(tensor, kind) if parsed is None else parsed
        if values.dtype == kind or kind.kind != "f":
            return values, binary
        with np.errstate(all="ignore"):  # What it cannot hold becomes infinite, and is refused.
            return values.astype(kind), binary
    if size is None or parsed is not None or bytes(tensor.data) not in (b"null", b"[]"):
        raise ValueError("it needs either data, or binary_data_size and bytes after the JSON")
    if size > len(binary):
        raise ValueError(f"binary_data_size is {size}, and {len(binary)} follow the JSON")
    count = math.prod(tensor.shape)
    if kind.kind == "O":
        return _strings(binary[:size], count), binary[size:]
    if size != count * kind.itemsize:
        raise ValueError(
            f"shape {tensor.shape} of {tensor.datatype} takes {count * kind.itemsize} bytes;"
            f" binary_data_size is {size}"
        )
    return np.frombuffer(binary[:size], kind), binary[size:]


def _from_json(tensor: InputTensor, kind: np.dtype[Any]) -> Array:
    data, count = _DATA[kind.kind].decode(tensor.data), math.prod(tensor.shape)
    if data and isinstance(data[0], list):
        if not all(isinstance(row, list) and len(row) == tensor.shape[-1] for row in data):
            raise ValueError(f"each row of nested data must have {tensor.shape[-1]} values")
        data = list(chain.from_iterable(data))
    if len(data) != count:
        raise ValueError(f"shape {tensor.shape} takes {count} values; found {len(data)}")
    if kind.kind == "f":
        with suppress(struct.error):  # Thrice as fast as np.array, but it takes no null.
            return np.frombuffer(struct.Struct(f"{count}d").pack(*data))
    if any(isinstance(value, list) for value in data):
        raise ValueError("data must be flat or nested, not a mixture")
    if kind.kind == "f":
        return np.array(data, np.float64)
    try:
        array = np.array([value for value in data if value is not None], kind)
    except OverflowError:
        raise ValueError(f"a value is out of the range of {tensor.datatype}") from None
    return array if len(array) == count else np.array(data, object)


def _strings(binary: memoryview, count: int) -> Array:
    """Each string is its length in four bytes, and then its UTF-8."""
    strings, end = np.empty(count, object), 0
    for place in range(count):
        start = end + 4
        end = start + int.from_bytes(binary[end:start], "little")
        try:
            strings[place] = str(binary[start:end], "utf-8")
        except UnicodeDecodeError:
            raise ValueError(f"value {place} is not UTF-8 text") from None
    if end != len(binary):
        raise ValueError(f"its {len(binary)} bytes are not {count} strings, each after its length")
    return strings


def _in_bulk(text: bytes) -> tuple[InferenceRequest, Array] | None:
    """One large, faultless tensor of floats, parsed straight into an array in half the time."""
    if len(text) < 2**14:
        return None

    def plain(fields: Any, **others: Any) -> dict[str, Any]:
        if len(fields) > 20:  # A look-up takes as long as there are keys.
            raise ValueError
        values = {key: fields[key] for key in fields if key not in others}
        lazy = simdjson.Object | simdjson.Array
        return others | {
            k: msgspec.Raw(v.mini) if isinstance(v, lazy) else v for k, v in values.items()
        }

    with suppress(ValueError, TypeError, LookupError, AttributeError, RuntimeError):
        document: Any = _PARSER.parse(text)
        (tensor,) = document["inputs"]
        outline = plain(document, inputs=[plain(tensor, data=[])])
        request = _REQUEST.decode(msgspec.json.encode(outline))
        data, (rows, width) = tensor["data"], request.inputs[0].shape
        values = np.frombuffer(data.as_buffer(of_type="d"))  # This flattens nested rows.
        is_flat = len(data) == len(values) and not isinstance(data[0], simdjson.Array)
        is_whole = len(values) == rows * width and (is_flat or set(map(len, data)) == {width})
        if is_whole and tensor["datatype"].startswith("FP"):
            return request, values
    return None


def _count_values(text: bytes) -> int:
    """At least as many as the JSON has: each follows a comma, a bracket or a brace."""
    codes = np.frombuffer(text, np.uint8)
    return sum(int(np.count_nonzero(codes == mark)) for mark in b",[{")


def _too_many(width: int) -> TooLargeError:
    return TooLargeError(f"a batch may have up to {MAX_ROWS:,} rows of {width} values")
