"""What uvicorn imports in each process of `fraudscore serve`: the application and its loop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fraudscore.cli import tuning

tuning.before_imports()

from app.http.event_loop import Loop  # noqa: E402
from app.main import app  # noqa: E402

__all__ = ["Loop", "app"]


@asynccontextmanager
async def _lifespan(_: object) -> AsyncIterator[None]:
    async with app.state.service.running():
        tuning.after_start()
        yield


app.router.lifespan_context = _lifespan
