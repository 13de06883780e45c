"""The routes under /models. They change the store alone; the watcher does the swapping."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Query, Response

from app.codecs.json_text import decode
from app.http import access
from app.routes.dependencies import Body, TheService, as_json, needs, schema_of, takes
from app.runtime.overrides import check_swap, override_notes, thresholds_beside
from app.service import Service
from fraudscore.errors import RefusedError
from fraudscore.store.listing import Entry
from fraudscore.store.promotion import Store

# The routes are not async, so FastAPI runs them on threads and requests never wait for a load.
router = APIRouter(prefix="/models", tags=["Models"], dependencies=needs(access.ADMIN))


class Thresholds(msgspec.Struct, forbid_unknown_fields=True):
    """New thresholds for the live model. One that is left out stays as it is."""

    block: float | None = None
    review: float | None = None


async def _store(service: TheService) -> Store:
    if service.watcher.store is None:
        raise RefusedError(
            "this service follows one artifact file, not a store; start it with --models STORE"
        )
    return service.watcher.store


TheStore = Annotated[Store, Depends(_store)]


async def _guarded(
    store: TheStore,
    live: Annotated[
        str | None, Query(alias="from", description="Refuse with 409 unless this version is live.")
    ] = None,
    revision: Annotated[
        int | None, Query(description="Refuse with 409 unless `history` has this many events.")
    ] = None,
) -> Store:
    return store.expecting(live, revision)


Guarded = Annotated[Store, Depends(_guarded)]
_ARTIFACT = takes({"type": "string", "format": "binary"}, "application/octet-stream")


def _changed(service: Service, entry: Entry) -> Response:
    service.watcher.check()  # So that this worker serves the change before it reports it.
    notes = override_notes(entry, service.settings) if entry.live else []
    if entry.share is not None and (trial := service.live().trial):
        _, notes = thresholds_beside(service.live().model, trial.model, service.settings)
    error = service.watcher.load_error if entry.live or entry.share is not None else None
    if error:
        notes = [f"This server has not swapped to it: {error}"]
    return as_json(msgspec.structs.replace(entry, notes=notes, load_error=error))


@router.get("")
def list_models(store: TheStore) -> Response:
    return as_json(store.overview())


@router.post("", openapi_extra=_ARTIFACT)
def add_model(
    service: TheService,
    store: TheStore,
    guarded: Guarded,
    body: Body,
    promote: bool = False,
    force: bool = False,
) -> Response:
    entry = store.add(body)
    return (
        promote_model(service, guarded, entry.version, force)
        if promote
        else _changed(service, entry)
    )


@router.post("/rollback")
def roll_back(service: TheService, store: Guarded) -> Response:
    return _changed(service, store.rollback())


@router.post("/threshold", openapi_extra=takes(schema_of(Thresholds)))
def set_thresholds(service: TheService, store: Guarded, body: Body) -> Response:
    """Derive a version from the live one, and promote it."""
    thresholds = decode(body, Thresholds)
    return _changed(service, store.set_thresholds(thresholds.block, thresholds.review))


@router.post("/{version}/promote")
def promote_model(
    service: TheService, store: Guarded, version: str, force: bool = False
) -> Response:
    service.check_history(model := store.load(version, probe=False))
    if not force:
        check_swap(service.live().model, model, service.settings)
    return _changed(service, store.promote(version, force=force))


@router.post("/{version}/trial")
def start_trial(
    service: TheService,
    store: Guarded,
    version: str,
    share: Annotated[float, Query(ge=0, le=1)] = 0.0,
) -> Response:
    """The version scores every payment beside the live one, and decides this share of them."""
    service.check_history(store.load(version, probe=False))
    return _changed(service, store.start_trial(version, share))


@router.delete("/trial")
def stop_trial(service: TheService, store: Guarded) -> Response:
    return _changed(service, store.stop_trial())
