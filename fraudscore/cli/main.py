"""Running a command, and turning whatever stops it into a message and an exit status."""

import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import Any

import click

from fraudscore import __version__
from fraudscore.cli import tuning
from fraudscore.cli.commands import (
    evaluate,
    export,
    history,
    migrate,
    models,
    outcomes,
    preview,
    purge,
    score,
    serve,
    train,
)
from fraudscore.errors import FraudscoreError

_TRAIN_EXTRA = "imblearn isal joblib lightgbm matplotlib polars pyarrow scipy sklearn tqdm"
_EXTRAS = dict.fromkeys(_TRAIN_EXTRA.split(), "train") | {"dask": "dask", "distributed": "dask"}


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """click itself would give status 1 to an interrupt and to a closed pipe."""
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)
        except OSError as error:
            if isinstance(error, BrokenPipeError) or "Broken pipe" in str(error):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                ctx.exit(128 + signal.SIGPIPE)
            cause = f"{error.filename}: {error.strerror}" if error.filename else error
            raise FraudscoreError(cause) from None
        except ModuleNotFoundError as error:
            if (extra := _EXTRAS.get(str(error.name).partition(".")[0])) is None:
                raise
            raise FraudscoreError(
                f"this command needs the {extra} extra, fraudscore[{extra}]; "
                f"in a checkout, run: pip install '.[{extra}]'"
            ) from None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def command() -> None:
    """Train and serve fraud-scoring models. An option's default stands in brackets."""


for _module in (serve, train, evaluate, score, models, history, export, outcomes, purge, migrate):
    command.add_command(getattr(_module, _module.__name__.rpartition(".")[2]))
models.models.add_command(preview.preview)


def main(argv: Sequence[str] | None = None) -> int:
    tuning.for_a_command()
    # The commands spread their own work over the cores, where idle BLAS threads would spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))
    # As an exception, SIGTERM lets a half-written output be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return command.main(argv, "fraudscore", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        print(_redact(shown.getvalue()), end="", file=sys.stderr)
        return error.exit_code
    except FraudscoreError as error:
        print(f"fraudscore: error: {_redact(str(error))}", file=sys.stderr)
        return 1


def _redact(text: str) -> str:
    """Hide the password of any URL."""
    return re.sub(r"(://[^\s:/@]*:)\S*(@)|(password=)[^\s&]*", r"\1\3***\2", text)
