"""What the routes that go through FastAPI ask it for."""

from time import perf_counter_ns
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from app.codecs.payments import BOM, malformed
from app.http.access import Rule
from app.http.errors import InvalidError
from app.runtime.service import Service

T = TypeVar("T")

BEARER = HTTPBearer(
    auto_error=False, description="The API key, the admin token or the review token."
)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]


async def _body(request: Request, service: TheService) -> bytes:
    return await service.bodies.read(request.scope, request.receive, perf_counter_ns())


# FastAPI's own body parameters are read before the token is checked, and without a limit.
Body = Annotated[bytes, Depends(_body)]


def needs(rule: Rule) -> list[Any]:
    async def check(request: Request, service: TheService) -> None:
        service.access.check(rule, request.scope)

    return [Depends(BEARER), Depends(check)]


def decode(body: bytes | msgspec.Raw, kind: type[T]) -> T:
    text = bytes(body).removeprefix(BOM)
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        raise InvalidError(["body"], str(error)[:200]) from None
    except (ValueError, RecursionError) as error:
        raise malformed(text, error) from None


def takes(schema: dict[str, Any], media_type: str = "application/json") -> dict[str, Any]:
    """The OpenAPI description of a `Body`."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


def schema_of(kind: type[msgspec.Struct]) -> dict[str, Any]:
    """For a struct that holds no other."""
    schema: dict[str, Any] = msgspec.json.schema(kind)["$defs"][kind.__name__]
    return schema
