"""Running a command, and turning what stops it into a message and an exit status."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from fraudscore.cli.arguments import build_parser, redact
from fraudscore.errors import FraudscoreError

_EXTRAS = {
    **dict.fromkeys(("polars", "pyarrow", "isal", "tqdm", "joblib", "sklearn"), "train"),
    **dict.fromkeys(("imblearn", "lightgbm", "matplotlib"), "train"),
    **dict.fromkeys(("dask", "distributed"), "dask"),
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    # The commands spread their own work over the cores, where idle BLAS threads would spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))
    # As an exception, SIGTERM lets a half-written output be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _command(arguments.run)(arguments)
        sys.stdout.flush()
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        return _fail(
            f"this command needs the {extra} extra, fraudscore[{extra}]; "
            f"in a checkout, run: pip install '.[{extra}]'"
        )
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if isinstance(error, BrokenPipeError) or "Broken pipe" in str(error):  # As under `| head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except FraudscoreError as error:
        return _fail(str(error))
    return 0


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _command(name: str) -> Any:
    """Modules are no garbage: searching them, now and at exit, is a sixth of a short command."""
    gc.disable()
    try:
        return resolve_name(f"fraudscore.cli.commands.{name}")
    finally:
        gc.freeze()
        gc.enable()


def _fail(message: str) -> int:
    note(f"fraudscore: error: {redact(message)}")
    return 1
