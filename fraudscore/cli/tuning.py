"""The settings of a whole process that make serving quick.

Only `fraudscore serve` applies them, because it owns its process. A program that imports the
application keeps its own.
"""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def for_serving() -> Iterator[None]:
    """Tune the process, around the block that imports and builds the application."""
    # More BLAS threads would only compete with the other workers. NumPy reads this on import.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    gc.disable()  # Importing makes many objects and almost no garbage.
    yield
    # A full collection would otherwise walk every imported module, while requests wait.
    gc.freeze()
    # Requests in flight hold more objects than the default of 700, and none is garbage.
    gc.set_threshold(20_000)
    gc.enable()
    # Once it has freed a block this large, glibc keeps twice as much for reuse. Otherwise it hands
    # a batch's buffers back after each request, and faulting them in again doubles the time.
    bytes(8 * 2**20)
    # The event loop gets the interpreter back from a thread that loads a model after this long.
    sys.setswitchinterval(0.0005)
