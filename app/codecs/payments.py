"""Decoding JSON objects into the values that a model reads."""

import math
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, Raw
from msgspec.structs import astuple

from app.codecs.json_text import BOM, KINDS, NUMBER, malformed, outline, split
from app.errors import InvalidError, TooLargeError
from fraudscore.answers import Id
from fraudscore.arrays import Floats
from fraudscore.inputs.description import Input, Inputs
from fraudscore.inputs.names import MAX_ID_LENGTH, fold, is_id, listing

MAX_KEYS = 100_000
MAX_SPELLINGS = 8  # Compiled decoders that are kept. The oldest makes way for a new one.
MAX_IGNORED = 500  # Keys that one of them can pass over.
COMPILING_COST = 100  # At most one decoder is compiled for this many slow parses.
ID_RULE = f"id must be an integer or a string, of up to {MAX_ID_LENGTH} characters and no NUL"
SLICE = 250  # Rows of a batch that are decoded and scored before other requests get a turn.

# Plain tuples, because a lone request would notice the time that a class takes.
# A payment is its values as float64, its id, its amount and, if it is raw, its text as it was sent.
Payment = tuple[bytes, Id, float | None, Any]
Payments = tuple[Floats, list[Id], Sequence[float | None], Sequence[Any]]  # The same, by column.

_FLOAT = np.dtype("<f8")
_BOOLEANS = {b"true": 1.0, b"false": 0.0}
_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_SCALAR = msgspec.json.Decoder(float | str | None)
_ID = msgspec.json.Decoder(int | str | None)
_PLAIN_ID = (
    Annotated[str, msgspec.Meta(max_length=MAX_ID_LENGTH, pattern=r"\A[^\0]*\Z")]
    | Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
)


class _Spelling(NamedTuple):
    decode: Callable[[bytes | Raw], Any]
    ignored: set[str]


class Parser:
    """Decodes payments for one model's inputs.

    `_general` defines what is accepted. Clients send the same keys every time, so it also compiles
    a decoder for each spelling that it sees, which takes only plain cases and is five times as
    fast. Whatever the compiled decoders decline, `_general` reads or explains.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._folded = [fold(name) for name in inputs.names]
        self._id_name, self._amount_name = fold(inputs.roles.id), fold(inputs.roles.amount)
        self._meaningful = {*self._folded, "id", self._id_name, self._amount_name}
        self._pack = struct.Struct(f"<{len(self._folded)}d").pack
        self._count = len(self._folded)
        self._amount_at = self._count + 1 if inputs.amount is None else inputs.amount
        self._example = "{" + "".join(f'"{name}": 0.5, ' for name in inputs.names[:2]) + "...}"
        self._spellings: dict[tuple[str, ...], _Spelling] = {}
        self._credit = MAX_SPELLINGS * COMPILING_COST
        self._compiled: Any = None  # The decoder that last succeeded.
        self._learn(dict(zip(self._folded, inputs.names, strict=True)), ["Time", "Class"])

    def parse(self, text: bytes | Raw) -> Payment:
        cells, count = self._cells(text), self._count
        amount = cells[self._amount_at]
        return self._pack(*cells[:count]), cells[count], amount if amount == amount else None, None

    def slices(self, body: bytes) -> Iterator[Payments]:
        """The payments of a JSON array, decoded a slice at a time."""
        rows = split(body, f" of payments, as in [{self._example}] (one alone goes to /score)")
        parse = self.parse
        for start in range(0, len(rows), SLICE):
            payments: list[Payment] = []
            try:
                for row in rows[start : start + SLICE]:
                    payments.append(parse(row))
            except InvalidError as error:
                raise error.in_row(start + len(payments)) from None
            yield stack(payments)

    def _cells(self, text: bytes | Raw) -> Sequence[Any]:
        """The inputs, then the id, and then the amount if it is not an input."""
        try:
            return astuple(self._compiled(text))
        except ValueError, TypeError, RecursionError:
            return self._by_other_spellings(text) or self._general(bytes(text).removeprefix(BOM))

    def _type(self, column: Input) -> Any:
        """What a compiled decoder takes for an input."""
        return float | bool if column.kind == "boolean" else float

    def _cell(self, column: Input, text: Raw) -> Any:
        if column.kind == "boolean" and (word := bytes(text).strip(b'" ').lower()) in _BOOLEANS:
            return _BOOLEANS[word]
        return _number(column, text)

    def _by_other_spellings(self, text: bytes | Raw) -> tuple[Any, ...] | None:
        for decode, _ in self._spellings.values():
            if decode is not self._compiled:
                try:
                    values = astuple(decode(text))
                except ValueError, RecursionError:
                    continue
                self._compiled = decode
                return values
        return None

    def _general(self, text: bytes) -> Sequence[Any]:
        if text.count(b":") > MAX_KEYS:
            raise TooLargeError(f"a payment may have up to {MAX_KEYS:,} keys")
        try:
            cells = _OBJECT.decode(text)
        except msgspec.ValidationError:
            raise self._not_an_object(text) from None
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
        if missing := self._inputs.lacking_in(list(keys)):
            raise self._missing(missing, cells)
        values = [self._cell(c, cells[keys[fold(c.name)]]) for c in self._inputs.columns]
        id_key = keys.get(self._id_name, keys.get("id"))
        values += [UNSET if id_key is None else _id(cells[id_key]), None]
        with suppress(KeyError, InvalidError):  # Only the log uses it, so it refuses no payment.
            values[-1] = _number(Input("", "number"), cells[keys[self._amount_name]])
        self._learn(keys, cells)
        return values

    def _missing(self, missing: list[str], cells: dict[str, Raw]) -> InvalidError:
        message = f"missing feature {listing(missing, 30)}"
        others = [key for key in cells if fold(key) not in self._meaningful]
        if len(missing) == self._count and others:
            nested = [key for key in others if memoryview(cells[key])[0] in b"[{"]
            found = f"the keys {listing(others)}"
            if nested:
                found = f"{listing(nested[:1])}, which holds {outline(cells[nested[0]])}"
            message = (
                f"missing feature {listing(missing, 3)}; found {found}. Each feature goes under"
                f" its own name at the top level, as in {self._example}"
            )
        return InvalidError(["body", missing[0]], message, "missing")

    def _not_an_object(self, text: bytes) -> InvalidError:
        message = f"a payment must be a JSON object, as in {self._example}"
        message += f"; found {outline(text)}"
        if re.match(rb"\s*\[\s*[{\]]", text):
            message += ". Many payments go to /score/batch, as one flat array of objects"
        elif text.lstrip().startswith(b"["):
            message += ". Values without names go to /v2/models/fraudscore/infer, as a tensor"
        return InvalidError(["body"], message, "dict_type")

    def _learn(self, keys: dict[str, str], sent: Iterable[str]) -> None:
        """Compile a decoder for the spelling `keys`, which passes over the other keys `sent`."""
        self._credit = min(self._credit + 1, MAX_SPELLINGS * COMPILING_COST)
        columns = zip(self._folded, self._inputs.columns, strict=True)
        fields: dict[str, tuple[Any, ...]] = {keys[name]: (self._type(c),) for name, c in columns}
        id_key = keys.get(self._id_name, keys.get("id", self._inputs.roles.id))
        has_both = keys.get("id", id_key) != id_key  # Only then may `id` be passed over.
        fields[id_key] = (_PLAIN_ID,) if has_both else (_PLAIN_ID, UNSET)
        fields.setdefault(
            keys.get(self._amount_name, self._inputs.roles.amount), (float | None, None)
        )
        fields |= {keys["id"]: (Raw, None)} if has_both else {}
        spelling = tuple(fields)
        known = self._spellings.get(spelling)
        ignored = {key for key in sent if fold(key) not in self._meaningful}
        if (known and ignored <= known.ignored) or self._credit < COMPILING_COST:
            return
        if len(ignored) > MAX_IGNORED or any(len(key) > 100 for key in ignored):
            return
        if known and len(ignored | known.ignored) <= MAX_IGNORED:
            ignored |= known.ignored
        fields |= dict.fromkeys(ignored, (Raw, None))
        self._credit -= COMPILING_COST
        with suppress(ValueError):  # msgspec cannot match a key that has a quote or a backslash.
            named: list[Any] = [(f"f{i}", *field) for i, field in enumerate(fields.values())]
            shape = msgspec.defstruct(
                "Transaction",
                named,
                rename={f"f{i}": key for i, key in enumerate(fields)},
                forbid_unknown_fields=True,
                gc=False,
            )
            self._compiled = msgspec.json.Decoder(shape).decode
            self._spellings.pop(spelling, None)
            self._spellings[spelling] = _Spelling(self._compiled, ignored)
            if len(self._spellings) > MAX_SPELLINGS:
                del self._spellings[next(iter(self._spellings))]


def stack(payments: Iterable[Payment]) -> Payments:
    packed, ids, amounts, sent = zip(*payments, strict=True)
    values = np.ndarray((len(packed), len(packed[0]) // 8), _FLOAT, bytearray().join(packed))
    return values, list(ids), amounts, sent


def _id(text: Raw) -> Id:
    with suppress(ValueError):
        value: str | int | None = _ID.decode(text)
        if value is None:
            return UNSET
        if is_id(str(value)):
            return value
    raise InvalidError(["body", "id"], ID_RULE)


def _number(column: Input, text: Raw) -> float:
    try:
        value = _SCALAR.decode(text)
    except ValueError:
        found = KINDS.get(chr(memoryview(text)[0]), "one that is out of range")
    else:
        if isinstance(value, float):
            return value
        if value is None or not value.strip():
            if column.accepts_blanks:
                return math.nan
            found = "null or a blank (only a model trained with --missing median takes those)"
        elif NUMBER.fullmatch(value) and math.isfinite(number := float(value)):
            return number
        else:
            found = "text that is not one"
    message = f"{column.name} must be a finite number; found {found}"
    raise InvalidError(["body", column.name], message, "finite_number")
