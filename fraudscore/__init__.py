"""Fraud scoring by likelihood ratio. `load` is the library; everything else is internal."""

from typing import TYPE_CHECKING

from fraudscore.errors import FraudscoreError

if TYPE_CHECKING:
    from os import PathLike

    from fraudscore.model import Model

__all__ = ["FraudscoreError", "__version__", "load"]
__version__ = "0.2.0"


def load(path: str | PathLike[str]) -> Model:
    """Load an artifact file, or the live model of a store, after checking that it is whole.

    A store is a directory, or a bucket given as the string s3://BUCKET/PREFIX.
    """
    # Imported here so that `fraudscore --help` does not wait for NumPy.
    from fraudscore.store.locations import open_model

    return open_model(path)
