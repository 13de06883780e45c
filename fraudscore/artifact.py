"""The artifact: a model as one safetensors file of arrays and JSON. It holds no code."""

import hashlib
import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fraudscore.arrays import Floats
from fraudscore.drift import Reference
from fraudscore.errors import ArtifactError
from fraudscore.inputs.categories import Categories
from fraudscore.inputs.description import Inputs
from fraudscore.model import Model
from fraudscore.records import Metadata
from fraudscore.scorers.gaussian import Gaussian
from fraudscore.scorers.trees import Trees

FORMAT = 2
MAX_BYTES = 16 * 2**20
_INTEGER_ARRAYS = {"trees.roots", "trees.feature", "trees.left", "trees.right", "categories.starts"}

Arrays = dict[str, NDArray[Any]]


class _Envelope(msgspec.Struct):
    format: int
    version: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")  # Kept as text, which is what the version hashes.


def encode(model: Model) -> bytes:
    arrays: Arrays = {}
    for part in ("gaussian", "trees", "reference", "categories"):
        if (value := getattr(model, part)) is not None:
            arrays |= {f"{part}.{f.name}": getattr(value, f.name) for f in fields(value)}
    arrays = {name: array for name, array in arrays.items() if array is not None}
    # Made-up rows: each feature runs through its deciles, out of step with its neighbours.
    deciles = model.reference.edges[:-1]
    arrays["probe.rows"] = np.array([np.roll(row, i * i) for i, row in enumerate(deciles)]).T
    arrays["probe.scores"] = _probe(model, arrays["probe.rows"])
    arrays = {name: np.ascontiguousarray(a, dtype=_dtype(name)) for name, a in arrays.items()}

    text = msgspec.json.encode(model.metadata, order="sorted")
    envelope = _Envelope(FORMAT, f"{model.kind}-{_digest(text, arrays)}", msgspec.Raw(text))
    data = safetensors.numpy.save(arrays, {"fraudscore": msgspec.json.encode(envelope).decode()})
    _check_size(data)
    return data


def decode(data: bytes, *, probe: bool = True) -> Model:
    """Verify and load. Scoring the probe rows also warms the scorers up."""
    envelope, arrays = _unpack(data)
    if envelope.version.partition("-")[2] != _digest(bytes(envelope.model), arrays):
        raise ArtifactError("the artifact is damaged: its contents do not match its hash")
    try:
        model = _assemble(envelope, arrays)
        if probe and not np.allclose(
            _probe(model, arrays["probe.rows"]), arrays["probe.scores"], rtol=5e-10, atol=5e-10
        ):
            raise ValueError("it does not reproduce the scores of its probe rows")
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ArtifactError(f"the artifact is malformed: {str(error)[:200]}") from None
    return model


def read(path: Path, *, probe: bool = True) -> Model:
    try:
        with path.open("rb") as file:
            return decode(file.read(MAX_BYTES + 1), probe=probe)
    except OSError as error:
        raise ArtifactError(f"{path}: {error.strerror}") from None
    except ArtifactError as error:
        raise ArtifactError(f"{path}: {error}") from None


def _unpack(data: bytes) -> tuple[_Envelope, Arrays]:
    _check_size(data)
    if not data:
        raise ArtifactError("the artifact is empty")
    try:
        arrays = safetensors.numpy.load(data)
        # The library reads metadata only from a path: a second look at a file that may be changing.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        envelope = msgspec.json.decode(header["__metadata__"]["fraudscore"], type=_Envelope)
    except safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError:
        raise ArtifactError(
            "not a fraudscore artifact, or a truncated or damaged one (a pickle is never loaded)"
        ) from None
    if not 1 <= envelope.format <= FORMAT:
        raise ArtifactError(
            f"the artifact has format {envelope.format} and this release reads up to {FORMAT}; "
            "upgrade fraudscore to read a newer one"
        )
    return envelope, arrays


def _assemble(envelope: _Envelope, arrays: Arrays) -> Model:
    def part(name: str, kind: Any) -> Any:
        own = {key.partition(".")[2]: a for key, a in arrays.items() if key.startswith(f"{name}.")}
        return kind(**own) if own or kind in (Gaussian, Reference) else None

    metadata = _metadata(envelope)
    trees, categories = part("trees", Trees), part("categories", Categories)
    model = Model(
        metadata, part("gaussian", Gaussian), trees, part("reference", Reference), categories
    )
    d, rows, inputs = len(model.feature_names), arrays["probe.rows"], metadata.inputs
    count = len(inputs.of_kind("category"))
    if not (
        all(a.dtype == _dtype(name) and np.isfinite(a).all() for name, a in arrays.items())
        and model.gaussian.is_sound(d)
        and model.reference.is_sound(d, len(inputs.names))
        and (trees.is_sound(d) if trees else not inputs.roles.keys)
        and (categories.is_sound(count) if categories else count == 0)
        and envelope.version.startswith(f"{model.kind}-")
        and rows.shape[1:] == (d,)
        and arrays["probe.scores"].shape == (2 if trees is None else 3, len(rows))
    ):
        raise ValueError("its arrays do not make a model")
    return replace(model, version=envelope.version)


def _metadata(envelope: _Envelope) -> Metadata:
    """An older format is brought up to date in memory. Its file and its version stay the same."""
    stored = msgspec.json.decode(envelope.model, type=dict)
    if envelope.format == 1:
        names = msgspec.convert(stored["features"], list[str])
        fill = msgspec.convert(stored.get("fill"), list[float] | None)
        stored["inputs"] = Inputs.numbers(names, fill)
    return msgspec.convert(stored, Metadata)


def _probe(model: Model, rows: Floats) -> Floats:
    return np.array([column for column in model.score(rows) if column is not None])


def _dtype(name: str) -> str:
    return "<i4" if name in _INTEGER_ARRAYS else "<f8"


def _digest(text: bytes, arrays: Arrays) -> str:
    digest = hashlib.sha256(text)
    for name, array in sorted(arrays.items()):
        digest.update(f"\n{name} {array.dtype.str} {array.shape}\n".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:12]


def _check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise ArtifactError(f"the artifact is over the limit of {MAX_BYTES // 2**20} MiB")
