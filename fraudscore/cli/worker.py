"""What uvicorn imports in each process of `fraudscore serve`: the application and its loop."""

from fraudscore.cli import tuning

with tuning.for_serving():
    from app.http.event_loop import Loop
    from app.main import app

__all__ = ["Loop", "app"]
