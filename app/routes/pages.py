"""The two pages for a browser, the console and /docs. Neither loads anything from another host."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

router = APIRouter(include_in_schema=False)

_STATIC, _SWAGGER = Path(__file__).parents[1] / "static", files("fastapi_swagger") / "resources"
_FILES = {str(path.relative_to(_STATIC)): str(path) for path in _STATIC.rglob("*.*")} | {
    name: str(_SWAGGER / name) for name in ("swagger-ui-bundle.js", "swagger-ui.css")
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/")
async def console() -> Response:
    return await asset("index.html")


@router.get("/static/{name:path}")
async def asset(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404)
    return FileResponse(_FILES[name], headers=_HEADERS)


@router.get("/docs")
async def docs() -> Response:
    """Swagger UI. Its addresses are relative, so that it works under a proxy's prefix."""
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="fraudscore API",
        swagger_js_url="static/swagger-ui-bundle.js",
        swagger_css_url="static/swagger-ui.css",
        swagger_favicon_url="data:,",
        swagger_ui_parameters={"validatorUrl": None},
    )
