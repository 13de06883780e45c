"""The route that previews a version, or other thresholds, on the logged payments."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from app.errors import NotFoundError
from app.http import access
from app.routes.dependencies import TheService, as_json, needs
from app.runtime.live import thresholds_in_force
from fraudscore.inputs.names import MAX_PREVIEWED, PREVIEWED

router = APIRouter(tags=["Models"], dependencies=needs(access.ADMIN))


class Previewing(BaseModel):
    """The query parameters of a preview."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    block: float | None = Field(None, description="A block threshold to try.")
    review: float | None = Field(None, description="A review threshold to try.")
    limit: int = Field(PREVIEWED, ge=1, le=MAX_PREVIEWED, description="The newest decisions.")


@router.get("/models/{version}/preview")
async def preview_model(
    service: TheService, version: str, query: Annotated[Previewing, Query()]
) -> Response:
    """What a version would have decided on recent logged payments, beside the live model."""
    from fraudscore.log.comparing.preview import preview, with_thresholds
    from fraudscore.trials.contender import Contender

    live, store = service.live().model, service.watcher.store
    if version == live.version:
        model = live
    elif store:
        model = await asyncio.to_thread(store.load, version)
    else:
        raise NotFoundError(f"this service has no store, so it can preview only {live.version}")
    overrides = service.settings.overrides
    now, candidate = (
        Contender(each, *thresholds_in_force(each, overrides)) for each in (live, model)
    )
    candidate = with_thresholds(candidate, query.block, query.review)
    return as_json(await service.query(preview, now, candidate, query.limit))
