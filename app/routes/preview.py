"""The route that previews a version, or other thresholds, on the logged payments."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec import structs
from pydantic import BaseModel, ConfigDict, Field

from app.errors import NotFoundError
from app.http import access
from app.routes.dependencies import TheService, as_json, needs
from app.runtime.overrides import thresholds_beside
from fraudscore.inputs.names import MAX_PREVIEWED, PREVIEWED

router = APIRouter(tags=["Models"], dependencies=needs(access.ADMIN))


class Previewing(BaseModel):
    """The query parameters of a preview."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    block: float | None = Field(None, description="A block threshold to try.")
    review: float | None = Field(None, description="A review threshold to try.")
    limit: int = Field(
        PREVIEWED, ge=1, le=MAX_PREVIEWED, description="How many of the newest decisions to read."
    )


@router.get("/models/{version}/preview")
async def preview_model(
    service: TheService, version: str, query: Annotated[Previewing, Query()]
) -> Response:
    """What a version would have decided on recent logged payments, beside the live model."""
    from fraudscore.log.comparing.preview import preview, with_thresholds
    from fraudscore.trials.contender import Contender

    live, store = service.live(), service.watcher.store
    if version == live.model.version:
        model = live.model
    elif store:
        model = await asyncio.to_thread(store.load, version)
    else:
        raise NotFoundError(
            f"this service has no store, so it can preview only {live.model.version}"
        )
    # A threshold in the query takes the place of the server's own.
    tried = {"threshold": query.block, "review_threshold": query.review}
    settings = service.settings.model_copy(update={n: None for n in tried if tried[n] is not None})
    thresholds, notes = thresholds_beside(live.model, model, settings)
    now = Contender(live.model, live.threshold, live.review_threshold)
    candidate = with_thresholds(Contender(model, *thresholds), query.block, query.review)
    found = await service.query(preview, now, candidate, query.limit)
    return as_json(structs.replace(found, notes=found.notes + notes))
