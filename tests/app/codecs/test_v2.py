import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import UNSET

from app.codecs.v2 import payments, tensors
from app.codecs.v2.columns import Columns
from app.codecs.v2.messages import DATATYPES
from app.errors import InvalidError, TooLargeError
from fraudscore.inputs.description import Inputs

ORDER = ("a", "dropped", "b")  # A store's columns, after a promotion to a model that reads two.
INPUTS = Inputs.numbers(["b", "a"])


def tensor(name, data, datatype="FP64", shape=None):
    return {"name": name, "datatype": datatype, "shape": shape or np.shape(data), "data": data}


def read(*inputs, binary=None, **fields):
    text = json.dumps({"inputs": inputs} | fields).encode()
    length = None if binary is None else b"%d" % len(text)
    request, arrays = tensors.decode(text + (binary or b""), length, len(ORDER))
    (only,) = payments.slices(INPUTS, Columns(request.inputs, arrays, ORDER), "key")
    return only[0].tolist(), *only[1:3]


A, B = tensor("a", [1, 2]), tensor("b", [3, 4])


@pytest.mark.parametrize("datatype", sorted(DATATYPES.keys() - {"BYTES", "BOOL"}))
def test_one_tensor_of_any_numbers_is_read_by_position(datatype):
    found = read(tensor("a", [[1, 9, 3], [2, 9, 4]], datatype))
    assert found == ([[3, 1], [4, 2]], ["key:0", "key:1"], [None, None])


def test_named_tensors_need_only_what_the_model_reads_and_give_the_log_its_fields():
    found = read(
        tensor("note", ["x", "y"], "BYTES"),
        tensor(" A", [[True], [False]], "BOOL"),
        tensor("ID", [2**63 - 1, None], "INT64"),
        tensor("amount", [5, None], "INT32"),
        B,
    )
    assert found == ([[3, 1], [4, 0]], [2**63 - 1, UNSET], [5, None])


def in_binary(name, datatype, size):
    return tensor(name, None, datatype, [2]) | {"parameters": {"binary_data_size": size}}


def test_binary_tensors_follow_one_another_among_json_ones():
    binary = b"\2\0\0\0\xc3\xa9\1\0\0\0z" + np.array([3, -4], "<i2").tobytes()
    found = read(in_binary("id", "BYTES", 11), A, in_binary("b", "INT16", 4), binary=binary)
    assert found[:2] == ([[3, 1], [-4, 2]], ["é", "z"])


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([A], "missing tensor 'b'; found 'a'"),
        ([tensor("x", [[1, 2]])], r"expected shape \[n, 3\].* for each of 'a', 'dropped', 'b'"),
        ([A, tensor("b", [3])], r"'b' has shape \[1\]; .* \[2\] or \[2, 1\]"),
        ([A, tensor("b", [[3, 4]])], r"'b' has shape \[1, 2\]"),
        ([A, B, tensor("A", [1, 2])], "two tensors are named 'A'"),
        ([A, B, tensor("threshold", [1, 2])], "parameters"),
        ([A, tensor("b", ["3", "4"], "BYTES")], "b must hold numbers"),
        ([A, B, tensor("id", [1.5, 2])], "row 0: id must be"),
        ([A, B, tensor("id", ["x", "\0"], "BYTES")], "row 1: id must be"),
    ],
)
def test_named_tensors_that_do_not_make_payments_are_refused(inputs, cause):
    with pytest.raises(InvalidError, match=cause):
        read(*inputs)


def test_an_unknown_output_is_told_the_three_that_there_are():
    with pytest.raises(InvalidError, match=r"'predict'; .*'log2_ratio', 'label', 'probability'"):
        read(A, B, outputs=[{"name": "predict"}])


def test_too_many_values_are_refused_before_they_are_read():
    with pytest.raises(TooLargeError):
        read(tensor("x", [], "BOOL", [10_000, 1000]))
    with pytest.raises(TooLargeError):
        tensors.decode(b"[" * 10**6, None, 3)


@given(st.sampled_from(sorted(DATATYPES)), st.binary(max_size=16), st.integers(0, 16))
def test_any_bytes_are_read_or_refused(datatype, binary, size):
    try:
        values = read(A, in_binary("b", datatype, size), binary=binary)[0]
    except InvalidError:
        return
    assert (np.shape(values), size) == ((2, 2), len(binary))
