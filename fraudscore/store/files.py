"""What a store needs of the place that holds its files, which is a directory or a bucket."""

import re
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from fraudscore.errors import FraudscoreError


class UnreachableError(FraudscoreError):
    """A bucket that cannot be used just now. It says nothing of the files in it."""


class Stored(NamedTuple):
    """A file as it was read."""

    data: bytes
    tag: str | None = None  # By which a bucket tells whether it has changed since.


class Files(Protocol):
    """Named files, each of which a reader finds whole. It knows nothing of what they mean."""

    location: str  # The path or the URL.
    is_remote: bool  # Whether each look at a file is a request that is paid for.

    def signatures(self, suffix: str) -> dict[str, object]:
        """The signature of every file whose name ends like this."""

    def signature(self, name: str) -> object:
        """Something that differs whenever the file does, or None if the file is not there."""

    def read(self, name: str, limit: int | None = None) -> Stored | None:
        """Up to `limit` bytes of a file, or None if it is not there."""

    def write(self, name: str, data: bytes) -> None: ...

    def writing(self) -> AbstractContextManager[None]:
        """Surrounds a writer's reads and writes, where writers can take turns."""

    def replace(self, name: str, old: Stored | None, data: bytes) -> bool:
        """Write a file only if it is still `old`, which was read in the same `writing` block."""


def is_bucket(location: str) -> bool:
    """Whether this is the URL of a bucket, and not a path. Any other URL is an error."""
    scheme = re.match(r"([a-z][a-z0-9+.-]*)://", location, re.IGNORECASE)
    if scheme and scheme[1].lower() != "s3":
        raise FraudscoreError(
            f"models cannot be kept at {scheme[0]}; give a path or s3://BUCKET/PREFIX, with "
            "AWS_ENDPOINT_URL for a provider other than Amazon"
        )
    return bool(scheme)
