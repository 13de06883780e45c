"""The entry point for `uvicorn app.main:app`."""

import logging
import os

# One BLAS thread a worker, unless set: more would only compete with the other workers. It must
# be said before NumPy is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from app.application import Application
from app.settings import read_settings

logging.basicConfig(format="%(levelname)-9s %(message)s")
logging.getLogger("fraudscore").setLevel(logging.INFO)

app = Application(read_settings())
