"""What the routes that go through FastAPI share: the service, a body, and a check of access."""

from typing import Annotated, Any

import msgspec
from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer

from app.http.access import Rule
from app.http.bodies import read_body
from app.service import Service

BEARER = HTTPBearer(
    auto_error=False, description="The API key, the admin token or the review token."
)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]


async def _body(request: Request, service: TheService) -> bytes:
    return await read_body(request.scope, request.receive, service.settings.body_timeout)


# FastAPI's own body parameters are read before the token is checked, and without a limit.
Body = Annotated[bytes, Depends(_body)]


def needs(rule: Rule) -> list[Any]:
    async def check(request: Request, service: TheService) -> None:
        service.access.check(rule, request.scope)

    return [Depends(BEARER), Depends(check)]


def as_json(record: msgspec.Struct) -> Response:
    return Response(msgspec.json.encode(record), media_type="application/json")


def takes(schema: dict[str, Any], media_type: str = "application/json") -> dict[str, Any]:
    """The OpenAPI description of a `Body`."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def schema_of(kind: type[msgspec.Struct]) -> dict[str, Any]:
    """The JSON schema of a struct that holds no other struct."""
    schema: dict[str, Any] = msgspec.json.schema(kind)["$defs"][kind.__name__]
    return schema
