import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.codecs import v2
from app.codecs.json_text import split
from app.codecs.payments import Parser
from app.codecs.query import parse_query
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
        assert outcome(parser.parse, text) == outcome(Parser(INPUTS)._general, text)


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
        (lambda body: v2.decode(body, None, 2), tensor),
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
