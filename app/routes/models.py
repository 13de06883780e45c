"""The store over HTTP. These routes change the store alone; the watcher does the swapping."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends
from starlette.exceptions import HTTPException

from app.http import access
from app.routes.dependencies import Body, TheService, decode, needs, schema_of, takes
from app.runtime.live import override_notes
from app.runtime.service import Service
from fraudscore.model import Model
from fraudscore.store.promotion import Store

# The routes are not async, so FastAPI runs them on threads and requests never wait for a load.
router = APIRouter(prefix="/models", tags=["Models"], dependencies=needs(access.ADMIN))


class Thresholds(msgspec.Struct, forbid_unknown_fields=True):
    block: float | None = None
    review: float | None = None


async def _store(service: TheService) -> Store:
    if service.watcher.store is None:
        raise HTTPException(
            409, "this service follows one artifact file, not a store; start it with --models DIR"
        )
    return service.watcher.store


TheStore = Annotated[Store, Depends(_store)]


def _changed(service: Service, store: Store, model: Model) -> dict[str, Any]:
    service.watcher.check()  # So that this worker serves the change before it reports it.
    receipt = store.receipt(model)
    return receipt | {"notes": override_notes(model, service.settings) if receipt["live"] else []}


@router.get("")
def list_models(store: TheStore) -> dict[str, Any]:
    return store.overview()


@router.post(
    "", openapi_extra=takes({"type": "string", "format": "binary"}, "application/octet-stream")
)
def add_model(
    service: TheService, store: TheStore, body: Body, promote: bool = False, force: bool = False
) -> dict[str, Any]:
    model = store.add(body)
    return _changed(service, store, store.promote(model.version, force=force) if promote else model)


@router.post("/rollback")
def roll_back(service: TheService, store: TheStore) -> dict[str, Any]:
    return _changed(service, store, store.rollback())


@router.post("/threshold", openapi_extra=takes(schema_of(Thresholds)))
def set_thresholds(service: TheService, store: TheStore, body: Body) -> dict[str, Any]:
    """Derive a version from the live one, and promote it."""
    thresholds = decode(body, Thresholds)
    return _changed(service, store, store.set_thresholds(thresholds.block, thresholds.review))


@router.post("/{version}/promote")
def promote_model(
    service: TheService, store: TheStore, version: str, force: bool = False
) -> dict[str, Any]:
    return _changed(service, store, store.promote(version, force=force))
