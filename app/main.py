"""The entry point for `uvicorn app.main:app`. It changes nothing of the process but its logging."""

import logging

from app.application import Application
from app.settings import read_settings

logging.basicConfig(format="%(levelname)-9s %(message)s")
logging.getLogger("fraudscore").setLevel(logging.INFO)

app = Application(read_settings())
