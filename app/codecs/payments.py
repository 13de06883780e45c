"""From JSON to transactions."""

import math
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Raw, UnsetType
from msgspec.structs import astuple
from starlette.exceptions import HTTPException

from app.http.errors import InvalidError
from fraudscore.inputs.names import MAX_ID_LENGTH, fold, is_id, listing
from fraudscore.model import Model

MAX_ROWS = 10_000
MAX_KEYS = 100_000
BOM = b"\xef\xbb\xbf"

# The features as little-endian float64 (NaN for a blank), the id, and the amount.
Transaction = tuple[bytes, str | int | UnsetType, float | None]

NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_SCALAR = msgspec.json.Decoder(float | str | None)
_ID = msgspec.json.Decoder(int | str | None)
_ARRAY = msgspec.json.Decoder(list[Raw])
_USUAL_ID = (
    Annotated[str, msgspec.Meta(max_length=MAX_ID_LENGTH, pattern=r"\A[^\0]*\Z")]
    | Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
)


class Parser:
    """Reads transactions for one model.

    `_carefully` defines what is accepted. Clients send the same keys every time, so it also
    compiles a decoder for the spelling it has seen, which takes only plain cases and is five
    times as fast. Whatever that one declines, `_carefully` reads or explains.
    """

    def __init__(self, model: Model) -> None:
        self._features = model.features
        self._folded = [fold(name) for name in self._features]
        self._meaningful = {*self._folded, "id", "amount"}
        self._blanks = model.metadata.fill is not None
        self._pack = struct.Struct(f"<{len(self._features)}d").pack
        self._count = len(self._features)
        self._amount_at = (
            self._folded.index("amount") if "amount" in self._folded else self._count + 1
        )
        self._ignored: set[str] = set()
        self._lessons = 32  # Bounds the work that clients with ever-changing keys can cause.
        self._usual: Any = None
        self._learn(dict(zip(self._folded, self._features, strict=True)), ["Time", "Class"])

    def parse(self, text: bytes | Raw) -> Transaction:
        try:
            values = astuple(self._usual(text))
        except (ValueError, TypeError, RecursionError):
            return self._carefully(bytes(text).removeprefix(BOM))
        count = self._count
        return self._pack(*values[:count]), values[count], values[self._amount_at]

    def _carefully(self, text: bytes) -> Transaction:
        if text.count(b":") > MAX_KEYS:
            raise HTTPException(413, f"a transaction may have up to {MAX_KEYS:,} keys")
        try:
            cells = _OBJECT.decode(text)
        except msgspec.ValidationError:
            hint = "; send an array to /score/batch" if text.lstrip().startswith(b"[") else ""
            raise InvalidError(
                ["body"], f"a transaction must be a JSON object{hint}", "dict_type"
            ) from None
        except (ValueError, RecursionError) as error:
            raise malformed(text, error) from None

        keys: dict[str, str] = {}
        for key in cells:
            if (name := fold(key)) == "threshold":
                raise InvalidError(
                    ["body", key], "give the threshold as a query parameter: ?threshold="
                )
            if name in self._meaningful and keys.setdefault(name, key) != key:
                raise InvalidError(
                    ["body", key], f"{listing([keys[name], key])} name the same field"
                )
        if missing := [
            f for f, name in zip(self._features, self._folded, strict=True) if name not in keys
        ]:
            raise InvalidError(
                ["body", missing[0]], f"missing feature {listing(missing, 30)}", "missing"
            )
        values = [
            _number(feature, cells[keys[name]], blanks=self._blanks)
            for feature, name in zip(self._features, self._folded, strict=True)
        ]
        key_of = transaction_id(cells[keys["id"]], ["body", "id"]) if "id" in keys else UNSET
        amount = None
        with suppress(KeyError, InvalidError):  # Only the log uses it, so it refuses no payment.
            amount = _number("Amount", cells[keys["amount"]], blanks=False)
        self._learn(keys, cells)
        return self._pack(*values), key_of, amount

    def _learn(self, keys: dict[str, str], sent: Iterable[str]) -> None:
        if not self._lessons:
            return
        ignored = self._ignored | {key for key in sent if fold(key) not in self._meaningful}
        if len(ignored) > 500 or any(len(key) > 100 for key in ignored):
            return
        fields: dict[str, tuple[Any, ...]] = {keys[name]: (float,) for name in self._folded}
        fields[keys.get("id", "id")] = (_USUAL_ID, UNSET)
        fields.setdefault(keys.get("amount", "Amount"), (float | None, None))
        fields |= dict.fromkeys(sorted(ignored), (Raw, None))
        if self._usual and list(fields) == self._spelling:
            return
        self._lessons -= 1
        with suppress(ValueError):  # msgspec cannot match a key that has a quote or a backslash.
            named: list[Any] = [(f"f{i}", *field) for i, field in enumerate(fields.values())]
            shape = msgspec.defstruct(
                "Transaction",
                named,
                rename={f"f{i}": key for i, key in enumerate(fields)},
                forbid_unknown_fields=True,
                gc=False,
            )
            self._usual, self._ignored = msgspec.json.Decoder(shape).decode, ignored
            self._spelling: list[str] = list(fields)


def split(body: bytes) -> list[Raw]:
    """The rows of a JSON array, not yet decoded."""
    body = body.removeprefix(BOM)
    try:
        rows = _rows(body)
    except msgspec.ValidationError:
        raise InvalidError(["body"], "the body must be a JSON array", "list_type") from None
    except (ValueError, RecursionError) as error:
        raise malformed(body, error) from None
    check_rows(len(rows))
    return rows


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise HTTPException(413, f"a batch may have up to {MAX_ROWS:,} rows")


def transaction_id(text: Raw, location: list[str | int]) -> str | int | UnsetType:
    with suppress(ValueError):
        value: str | int | None = _ID.decode(text)
        if value is None:
            return UNSET
        if is_id(str(value)):
            return value
    raise InvalidError(
        location,
        f"id must be an integer or a string, of up to {MAX_ID_LENGTH} characters and no NUL",
    )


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


def _number(name: str, text: Raw, *, blanks: bool) -> float:
    try:
        value = _SCALAR.decode(text)
    except ValueError:
        kinds = {
            b"t": "a boolean",
            b"f": "a boolean",
            b"[": "an array",
            b"{": "an object",
            b'"': "text",
        }
        found = kinds.get(bytes(text)[:1], "one that is out of range")
    else:
        if isinstance(value, float):
            return value
        if value is None or not value.strip():
            if blanks:
                return math.nan
            found = "null or a blank (only a model trained with --missing median takes those)"
        elif NUMBER.fullmatch(value) and math.isfinite(number := float(value)):
            return number
        else:
            found = "text that is not one"
    raise InvalidError(
        ["body", name], f"{name} must be a finite number; found {found}", "finite_number"
    )
