"""The settings of a whole process that make serving quick.

Only `fraudscore serve` applies them, because it owns its process, and a program that imports the
application keeps its own. The other commands take only `for_a_command`.
"""

import atexit
import gc
import os
import resource
import sys
from contextlib import suppress


def for_a_command() -> None:
    """Collect garbage less often. Searching the imported modules took a sixth of a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def before_imports() -> None:
    # More BLAS threads would only compete with the other workers. NumPy reads this on import.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Each connection takes a file descriptor, and the usual soft limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    gc.disable()  # Importing makes many objects and almost no garbage.


def after_start() -> None:
    """Tune memory and threads, once the first model is loaded and before any request comes."""
    import ctypes

    with suppress(AttributeError):  # Only glibc has it. It hands back what loading has freed.
        ctypes.CDLL(None).malloc_trim(0)
    # A full collection would otherwise walk every imported module, while requests wait.
    gc.freeze()
    # Requests in flight hold more objects than the default threshold, and none is garbage.
    gc.set_threshold(20_000)
    gc.enable()
    # Once it has freed a block this large, glibc keeps twice as much for reuse. Otherwise it hands
    # a batch's buffers back after each request, and faulting them in again doubles the time.
    bytes(8 * 2**20)
    # While another thread loads a model, the event loop waits at most this long for its turn.
    sys.setswitchinterval(0.0005)
