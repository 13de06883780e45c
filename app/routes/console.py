"""The console's files, and the two routes that exist for it alone."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from app.codecs.answers import each
from app.codecs.payments import stack
from app.codecs.query import Query
from app.errors import InvalidError
from app.http import access
from app.routes.dependencies import Body, TheService, as_json, needs
from fraudscore.errors import RowError

router = APIRouter(include_in_schema=False)

_FILES = {path.name: path for path in Path(__file__).parents[1].joinpath("static").iterdir()}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def page() -> Response:
    return FileResponse(_FILES["index.html"], headers=_HEADERS)


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return FileResponse(_FILES[name], headers=_HEADERS)


@router.get("/console/session", dependencies=needs(access.REVIEW))
async def session(service: TheService, request: Request) -> dict[str, Any]:
    """What the page may show to the holder of this token."""
    is_admin = "admin_token" in service.access.held(request.scope)
    return {
        "store": is_admin and service.watcher.store is not None,
        "log": service.log is not None,
    }


@router.post("/console/score", dependencies=needs(access.REVIEW))
async def try_payment(service: TheService, body: Body) -> Response:
    """A dry run with reasons, which the review token may ask for."""
    live, query = service.live(), Query(explain=True, dry_run=True)
    try:
        (answers,) = await service.pipeline.run(live, [stack([live.parser.parse(body)])], query)
    except RowError as error:
        raise InvalidError.of(error) from None
    return as_json(next(each(answers)))
