"""The routes that exist for the console alone. They may change with it in any release."""

from typing import Any, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from app.codecs.answers import each
from app.codecs.json_text import decode
from app.codecs.payments import stack
from app.codecs.query import Query
from app.errors import InvalidError, NotFoundError
from app.http import access
from app.routes.decisions import link_next, place_of, show_decision
from app.routes.dependencies import Body, TheService, as_json, needs
from app.routes.openapi import usual_payment
from fraudscore.errors import DatabaseError, RefusedError, RowError
from fraudscore.inputs.names import is_id

router = APIRouter(prefix="/console", include_in_schema=False)

PAGE = 50

# A browser would take an id such as ".." out of a path, so here it comes in the query.
router.get("/payment", dependencies=needs(access.REVIEW))(show_decision)


class Label(msgspec.Struct):
    """An analyst's label, or None to undo one, with the verdict that the page was showing."""

    id: str
    fraud: bool | None
    seen: tuple[bool | None, bool]


@router.get("/session", dependencies=needs(access.REVIEW))
async def session(service: TheService, request: Request) -> dict[str, Any]:
    """What the page may show to the holder of this token."""
    live = service.watcher.live
    return {
        "admin": "admin_token" in service.access.held(request.scope),
        "store": service.watcher.store is not None,
        "log": service.log is not None,
        "keys": live.model.inputs.roles.keys if live else [],
    }


@router.get("/example", dependencies=needs(access.READ_MODEL))
async def example(service: TheService) -> dict[str, Any]:
    return usual_payment(service.live().model)


@router.post("/score", dependencies=needs(access.READ_MODEL))
async def try_payment(service: TheService, body: Body) -> Response:
    """The live model's dry run with reasons, for whoever may score and for the review token."""
    live, query = service.live().alone, Query(explain=True, dry_run=True)
    try:
        (answers,) = await service.pipeline.run(live, [stack([live.parser.parse(body)])], query)
    except RowError as error:
        raise InvalidError.of(error) from None
    return as_json(next(each(answers)))


@router.get("/queue", dependencies=needs(access.REVIEW))
async def review_queue(
    service: TheService,
    request: Request,
    response: Response,
    order: Literal["newest", "amount"] = "newest",
    cursor: str | None = None,
) -> dict[str, Any]:
    from fraudscore.log.review import queue

    page, last = await service.query(queue.page, order, PAGE, place_of(cursor))
    link_next(request, response, last)
    return page


@router.get("/labels", dependencies=needs(access.REVIEW))
async def recent_labels(service: TheService) -> list[dict[str, Any]]:
    from fraudscore.log.review import labels

    return await service.query(labels.recent, 2 * PAGE)


@router.post("/labels", dependencies=needs(access.REVIEW))
async def give_label(service: TheService, body: Body) -> dict[str, Any]:
    """Save a label. The answer has the verdict that now holds, `changed` and `refused`.

    It reads before it writes, so 503 means that nothing was saved. After 504 the label may have
    been saved.
    """
    from fraudscore.log.review import labels
    from fraudscore.log.review.verdicts import Verdict

    given, refused = decode(body, Label), False
    before = await service.query(labels.verdict_on, given.id) if is_id(given.id) else None
    if before is None:
        raise NotFoundError("no decision has this id")
    try:
        verdict = await service.query(labels.label, given.id, given.fraud, Verdict(*given.seen))
    except RefusedError:
        verdict, refused = await service.query(labels.verdict_on, given.id), True
    except DatabaseError:
        raise HTTPException(504, "the decision log did not confirm the label") from None
    changed = not refused and before.fraud != given.fraud
    return {"refused": refused, "changed": changed, "verdict": verdict and verdict._asdict()}
