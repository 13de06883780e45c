"""The routes `POST /score` and `POST /score/batch`."""

import asyncio

from starlette.types import Scope

from app.codecs.answers import each, encode
from app.codecs.payments import stack
from app.codecs.query import parse_query
from app.errors import InvalidError
from app.http.errors import JSON, Reply, error_reply
from app.service import Service
from fraudscore.errors import FraudscoreError, RowError


async def singles(service: Service, query_string: bytes, bodies: list[bytes]) -> list[Reply]:
    """Answer a group of requests to /score. A fault refuses only the request that has it."""
    try:
        live, query = service.live(), parse_query(query_string)
    except FraudscoreError as error:
        return [error_reply("/score", error)] * len(bodies)
    parse, payments, refused = live.parser.parse, {}, {}
    for place, body in enumerate(bodies):
        try:
            payments[place] = parse(body)
        except FraudscoreError as error:
            refused[place] = error_reply("/score", error)
    replies: list[Reply] = []
    while payments and not replies:
        try:
            (answers,) = await service.pipeline.run(live, [stack(payments.values())], query)
            replies = [(200, JSON, encode(answer)) for answer in each(answers)]
        except RowError as error:
            del payments[place := list(payments)[error.row]]
            refused[place] = error_reply("/score", InvalidError.of(error))
        except FraudscoreError as error:
            replies = [error_reply("/score", error)] * len(payments)
    for place in sorted(refused):
        replies.insert(place, refused[place])
    return replies


async def batch(service: Service, scope: Scope, body: bytes) -> Reply:
    live, query = service.live(), parse_query(scope["query_string"])
    pieces = []
    for answers in await service.pipeline.run(live, live.parser.slices(body), query):
        if query.explain:  # Reasons take long enough to encode that others need a turn.
            await asyncio.sleep(0)
        pieces.append(encode(list(each(answers)))[1:-1])
    return 200, JSON, b"[%b]" % b",".join(pieces)
