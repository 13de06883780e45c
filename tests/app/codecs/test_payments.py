import gzip
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.codecs.json_text import split
from app.codecs.payments import COMPILING_COST, Parser
from app.codecs.query import parse_query
from app.codecs.v2 import tensors
from app.errors import InvalidError
from fraudscore.inputs.description import Inputs

INPUTS = Inputs.numbers(["a", "b"])

values = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(max_size=5)
    | st.floats().map(str),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=5,
)
keys = st.sampled_from(
    ["a", "A", " b", "id", "ID", "Amount", "amount", "Time", "threshold", 'x"', "y"]
)
objects = st.builds(
    lambda a, b, others: json.dumps({"a": a, "b": b} | others).encode(),
    st.floats(allow_nan=False),
    st.integers(),
    st.dictionaries(keys, values, max_size=3),
)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except InvalidError:
        return "refused"


@given(st.lists(objects, max_size=6))
def test_the_compiled_decoder_never_disagrees_with_the_general_one(texts):
    parser = Parser(INPUTS)
    for text in texts * 2:
        assert outcome(lambda t: [*parser._cells(t)][:4], text) == outcome(
            Parser(INPUTS)._general, text
        )


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(-(2**53), 2**53))
def test_numbers_are_read_exactly(a, b):
    for row in ({"a": a, "b": b}, {"B": str(b), "A": repr(a)}):
        assert struct.unpack("<2d", Parser(INPUTS).parse(json.dumps(row).encode())[0]) == (a, b)


@given(objects, st.integers(0, 60), st.binary(max_size=4), st.integers(0, 4))
def test_damaged_text_is_read_or_refused_but_never_crashes(text, at, inserted, removed):
    tensor = b'{"inputs":[{"name":"x","shape":[1,2],"datatype":"FP32","data":[[1,NaN]]}]}'
    for function, whole in (
        (Parser(INPUTS).parse, text),
        (split, b"[%b]" % text),
        (lambda body: tensors.decode(body, None, 2), tensor),
        (parse_query, b"threshold=-1.5e%2B3&explain=true"),
    ):
        result = outcome(function, whole[:at] + inserted + whole[at + removed :])
        assert result == "refused" or isinstance(result, tuple | list)


def test_a_clients_spelling_is_learnt(monkeypatch):
    parser, text = Parser(INPUTS), b'{"A": 1, "B": 2, "merchant": {"x": 1}, "amount": 3}'
    first = parser.parse(text)
    monkeypatch.setattr(parser, "_general", pytest.fail)
    assert parser.parse(text) == first
    assert first[2] == 3


def test_clients_that_spell_differently_all_stay_on_the_compiled_path(monkeypatch):
    parser = Parser(INPUTS)
    texts = [b'{"a": 1, "b": 2}', b'{"A": 1, "B": 2, "x": 0}', b'{"A": 1, "b": 2, "ID": 7}']
    first = [parser.parse(text) for text in texts * 50]
    monkeypatch.setattr(parser, "_general", pytest.fail)
    assert [parser.parse(text) for text in texts * 50] == first


def test_a_client_with_ever_changing_keys_does_not_end_the_learning(monkeypatch):
    parser, text = Parser(INPUTS), b'{"a": 1, "b": 2, "late": 0}'
    for n in range(2000):
        parser.parse(json.dumps({"a": 1, "b": 2} | {f"{n}-{i}": 0 for i in range(50)}).encode())
    first = [parser.parse(text) for _ in range(COMPILING_COST)]
    monkeypatch.setattr(parser, "_general", pytest.fail)
    assert parser.parse(text) == first[0]


@pytest.mark.parametrize(
    ("body", "alone", "in_a_batch"),
    [
        ({"features": {"a": 1, "b": 2}}, "'features', which holds an object", "key 'features'"),
        ({"instances": [[1, 2]]}, "'instances', which holds an array", "key 'instances'"),
        ({"x": 1, "y": 2}, "found the keys 'x', 'y'", "one alone goes to /score"),
        ([[1, 2]], "/v2/models/fraudscore/infer", "/v2/models/fraudscore/infer"),
        ([{"row": {"a": 1, "b": 2}}], "/score/batch", "row 0: missing feature 'a', 'b'; found"),
    ],
)
def test_a_wrapped_body_is_told_what_was_found_and_where_features_go(body, alone, in_a_batch):
    parser, text = Parser(INPUTS), json.dumps(body).encode()
    for read, cause in ((parser.parse, alone), (parser.slices, in_a_batch)):
        with pytest.raises(InvalidError, match=cause) as refusal:
            list(read(text))
        assert '{"a": 0.5, "b": 0.5, ...}' in str(refusal.value)


def test_gzip_without_its_header_is_named():
    with pytest.raises(InvalidError, match="Content-Encoding: gzip"):
        Parser(INPUTS).parse(gzip.compress(b"{}"))
