"""What the log keeps of each version, so that its decisions can be read without the store."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import msgspec
import sqlalchemy as sa

from fraudscore import artifact
from fraudscore.inputs.description import Inputs
from fraudscore.log.database import Database
from fraudscore.log.schema import versions
from fraudscore.model import Model

_IS_WHOLE = sa.select(versions.c.version).where(
    versions.c.version == sa.bindparam("version"), versions.c.inputs.is_not(None)
)


def describe(database: Database, connection: sa.Connection, model: Model) -> None:
    """Keep the model, unless it is kept. A row that release 0.1.0 wrote is completed."""
    if connection.scalar(_IS_WHOLE, {"version": model.version}) is None:
        new = {"inputs": msgspec.to_builtins(model.inputs), "artifact": artifact.encode(model)}
        insert = database.insert(versions).values(
            version=model.version,
            # Schema 1 requires these three. They are read only from rows that have no artifact.
            features=model.inputs.names,
            edges=model.reference.edges.tolist(),
            shares=model.reference.shares.tolist(),
            **new,
        )
        completed = {name: insert.excluded[name] for name in new}
        connection.execute(insert.on_conflict_do_update(index_elements=["version"], set_=completed))


def inputs_of(connection: sa.Connection, wanted: Collection[str]) -> dict[str, Inputs]:
    """The inputs of each of these versions."""
    c = versions.c
    query = sa.select(c.version, c.inputs, c.features, c.fill).where(c.version.in_(wanted))
    return {
        version: msgspec.convert(inputs, Inputs) if inputs else Inputs.numbers(names, fill)
        for version, inputs, names, fill in connection.execute(query)
    }


def model_of(connection: sa.Connection, version: str) -> Model | None:
    """The model that the log keeps for a version, or None if only release 0.1.0 has served it."""
    data: Any = connection.scalar(
        sa.select(versions.c.artifact).where(versions.c.version == version)
    )
    return _decoded(bytes(data)) if data else None


@lru_cache(maxsize=2)
def _decoded(data: bytes) -> Model:
    return artifact.decode(data, probe=False)
