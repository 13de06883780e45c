"""The routes `POST /score` and `POST /score/batch`."""

import asyncio
import io
from collections.abc import Iterable, Iterator

from starlette.types import Scope

from app.codecs.answers import each, encode
from app.codecs.payments import Payments, stack
from app.codecs.query import Query, parse_query
from app.errors import InvalidError
from app.http.errors import JSON, Reply, error_reply
from app.runtime.live import Live
from app.service import Service
from fraudscore.errors import FraudscoreError, RowError

ROW_BYTES, REASON_BYTES = 600, 60  # Roughly what each takes while its request is in flight.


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
    slices = claimed(scope, live, query, live.parser.slices(body))
    text, mark = io.BytesIO(), b"["
    for answers in await service.pipeline.run(live, slices, query):
        if query.explain:  # Reasons take long enough to encode that others need a turn.
            await asyncio.sleep(0)
        text.write(mark + encode(list(each(answers)))[1:-1])
        mark = b","
    text.write(b"]" if text.tell() else b"[]")
    return 200, JSON, text.getvalue()


def claimed(
    scope: Scope, live: Live, query: Query, slices: Iterable[Payments]
) -> Iterator[Payments]:
    """Yield each slice after claiming memory for it. Raises BusyError if there is none."""
    columns = live.model.columns
    row = ROW_BYTES + 8 * len(columns)
    if query.explain:
        row += sum(REASON_BYTES + len(name) for name in live.model.reason_names)
    for payments in slices:
        scope["claim"].add(row * len(payments[0]))
        yield payments
    scope["claim"].end_turn()  # A wait for the log must not keep other batches from scoring.
