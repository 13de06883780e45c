"""The routes of the decision log. They import it late, because most services have none."""

import re
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from app.codecs.json_text import MAX_ROWS, decode, split
from app.errors import InvalidError, NotFoundError
from app.http import access
from app.routes.dependencies import Body, TheService, needs, schema_of, takes
from fraudscore.answers import DECISIONS, Decision
from fraudscore.inputs.names import MAX_ID_LENGTH, SETTLED_DAYS, is_id
from fraudscore.store.pointer import VERSION_PATTERN

router = APIRouter(tags=["Decision log"], dependencies=needs(access.REVIEW))

MAX_LISTED = 1000


class Outcome(msgspec.Struct):
    """What a payment turned out to be."""

    id: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
    fraud: bool


class Period(BaseModel):
    """The query parameters that choose a part of the log."""

    model_config = ConfigDict(extra="forbid")

    since: datetime | None = Field(
        None, description="From this time on; UTC unless it has an offset."
    )
    until: datetime | None = Field(None, description="Before this time.")
    version: str | None = Field(None, pattern=f"^{VERSION_PATTERN}$")

    def window(self) -> Any:
        from fraudscore.log.reading import Window

        return Window.between(self.since, self.until, self.version)


class Listing(Period):
    """The query parameters of `GET /decisions`."""

    decision: list[Decision] = list(DECISIONS)
    outcome: list[Literal["unknown", "legitimate", "fraud"]] = ["unknown", "legitimate", "fraud"]
    limit: int = Field(100, ge=1, le=MAX_LISTED)
    key: str | None = Field(None, description="One key's payments, as in `card:c1`.")
    cursor: str | None = Field(None, description="From the `Link` header of the page before.")


def place_of(cursor: str | None) -> tuple[int, str] | None:
    """The time and id at which the page before ended."""
    if cursor is None:
        return None
    time, _, key = cursor.partition(":")
    if re.fullmatch("[0-9]{1,19}", time) and int(time) < 2**63 and key and is_id(key):
        return int(time), key
    raise InvalidError(["query", "cursor"], "take cursor as it is from a page's Link header")


def link_next(request: Request, response: Response, last: tuple[int, str] | None) -> None:
    if last:
        # It names no scheme or host, which a proxy may have changed.
        url = request.url.include_query_params(cursor=f"{last[0]}:{last[1]}")
        response.headers["Link"] = f'<{url.path}?{url.query}>; rel="next"'


class Monitoring(Period):
    """The query parameters of `GET /monitor`."""

    settled: float = Field(
        SETTLED_DAYS,
        ge=0,
        allow_inf_nan=False,
        description="The age in days at which a payment with no reported fraud is legitimate.",
    )


@router.get("/decisions")
async def list_decisions(
    service: TheService, query: Annotated[Listing, Query()], request: Request, response: Response
) -> list[dict[str, Any]]:
    """The decision that counts for each id, newest first. The `Link` header gives the next page.

    The review queue is `?decision=review&decision=block&outcome=unknown`.
    """
    from fraudscore.log import reading, schema

    outcomes = [getattr(schema, name.upper()) for name in query.outcome]
    page: Any = reading.page
    if query.key is not None:
        from fraudscore.history import search

        page = partial(search.page, key=query.key)
    listed, last = await service.query(
        page, query.window(), query.limit, query.decision, outcomes, place_of(query.cursor)
    )
    link_next(request, response, last)
    return list(listed)


@router.get("/decisions/{id:path}")
async def show_decision(service: TheService, id: str) -> dict[str, Any]:
    """An id's latest block, or else its latest decision, with any others under `earlier`."""
    from fraudscore.log import reading

    if is_id(id) and (found := await service.query(reading.decisions_on, id, MAX_LISTED)):
        return found[0] | {"earlier": found[1:]}
    raise NotFoundError("no decision has this id")


@router.post(
    "/outcomes",
    openapi_extra=takes({"type": "array", "items": schema_of(Outcome), "maxItems": MAX_ROWS}),
)
async def report_outcomes(service: TheService, body: Body) -> dict[str, Any]:
    """Record whether payments were frauds. A later report corrects an earlier one.

    An id that has no decision yet is listed under `unknown`, and its outcome is kept for it.
    """
    from fraudscore.log import writing

    frauds = {}
    for row, text in enumerate(split(body)):
        try:
            outcome = decode(text, Outcome)
            if not is_id(str(outcome.id)):
                raise InvalidError(
                    ["body", "id"], f"id may have {MAX_ID_LENGTH} characters, and no NUL"
                )
        except InvalidError as error:
            raise error.in_row(row) from None
        frauds[str(outcome.id)] = outcome.fraud
    unknown, changed = await service.query(writing.report_outcomes, frauds)
    return {"recorded": len(frauds), "changed": changed, "unknown": unknown}


@router.get("/monitor")
async def monitor(service: TheService, query: Annotated[Monitoring, Query()]) -> dict[str, Any]:
    """Volume, decision rates, outcome coverage, precision, recall, drift and any trial."""
    from fraudscore.log.monitor import monitor

    return await service.query(monitor, query.window(), query.settled, *service.live().versions)
