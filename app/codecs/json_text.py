"""Reading JSON bodies within their limits, and saying what is wrong with one that is malformed."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import astuple

from app.errors import InvalidError, TooLargeError
from fraudscore.inputs.names import listing

MAX_ROWS = 10_000
BOM = b"\xef\xbb\xbf"
NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
KINDS = {"{": "an object", "[": "an array", '"': "text", "n": "null"}
KINDS |= dict.fromkeys("tf", "a boolean")
_ARRAY = msgspec.json.Decoder(list[Raw])


def decode[T](body: bytes | Raw, kind: type[T]) -> T:
    text = bytes(body).removeprefix(BOM)
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        raise InvalidError(["body"], str(error)[:200]) from None
    except (ValueError, RecursionError) as error:
        raise malformed(text, error) from None


def split(body: bytes, advice: str = "") -> list[Raw]:
    """The rows of a JSON array, not yet decoded."""
    body = body.removeprefix(BOM)
    try:
        rows = _rows(body)
    except msgspec.ValidationError:
        message = f"the body must be a JSON array{advice}; found {outline(body)}"
        raise InvalidError(["body"], message, "list_type") from None
    except (ValueError, RecursionError) as error:
        raise malformed(body, error) from None
    check_rows(len(rows))
    return rows


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise TooLargeError(f"a batch may have up to {MAX_ROWS:,} rows")


def outline(text: bytes | Raw) -> str:
    """What kind of value some valid JSON is, in words that quote none of it but a key."""
    start = bytes(memoryview(text)[:400]).lstrip()
    if key := re.match(rb'\{\s*"([^"\\]+)"', start):
        return f"an object that starts with the key {listing([key[1].decode(errors='replace')])}"
    return KINDS.get(start[:1].decode("latin-1"), "a number")


def malformed(text: bytes, error: Exception) -> InvalidError:
    """Say what is wrong with JSON that cannot be read, down to the field where that is a NaN."""
    if isinstance(error, RecursionError):
        return InvalidError(["body"], "the JSON is nested too deeply", "json_invalid")
    stop = int(found[1]) if (found := re.search(r"\(byte (\d+)\)", str(error))) else 0
    start = max(stop - 200, 0)
    for word in re.finditer(
        rb'(?:"([^"\\]+)"\s*:|[\[,])\s*(-?(?:NaN|Infinity))', text[start : stop + 10]
    ):
        if start + word.start(2) <= stop <= start + word.end(2):
            name = (word[1] or b"data").decode(errors="replace")
            fault = InvalidError(
                ["body", name], f"{name} must be a finite number, not {word[2].decode()}"
            )
            with suppress(ValueError, RecursionError):
                # Closed off here, an array ends at the bad row.
                if text.lstrip().startswith(b"["):
                    return fault.in_row(len(_rows(text[: start + word.start(2)] + b"0}]")) - 1)
            return fault
    cause = str(error).removeprefix("JSON is malformed: ") if text else "it is empty"
    if text.startswith(b"\x1f\x8b"):
        cause = "it is compressed; send it with `Content-Encoding: gzip`"
    return InvalidError(["body"], f"the body is not valid JSON: {cause}", "json_invalid")


def _rows(body: bytes) -> list[Raw]:
    if len(body) < 2**20:
        return _ARRAY.decode(body)
    return [row for row in astuple(_bounded_array().decode(body)) if row is not None]


@cache
def _bounded_array() -> Any:
    """Keeps one row more than the limit and skips the rest, where a list would hold millions."""
    fields = [(f"r{i}", Raw, None) for i in range(MAX_ROWS + 1)]
    return msgspec.json.Decoder(msgspec.defstruct("Rows", fields, array_like=True, gc=False))
