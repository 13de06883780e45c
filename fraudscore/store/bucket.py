"""A store's files in an S3 bucket.

A bucket has no lock. A writer replaces the pointer on condition that its ETag is still the one
that it read, so of several writers at once exactly one succeeds, and the others start again.
"""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta

from obstore import exceptions
from obstore.store import S3Store

from fraudscore.errors import FraudscoreError
from fraudscore.store.files import Stored, UnreachableError

LOOK_SECONDS = 3  # For a request that moves no file, so that an outage soon shows.
TRANSFER_SECONDS = 30

_URL = re.compile(r"s3://([\w.-]+)((?:/[^/?#]+)*)/?", re.ASCII | re.IGNORECASE)
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?(/[\w./-]*)?", re.ASCII)


class Bucket:
    """The `Files` under s3://BUCKET/PREFIX. The AWS_* variables give the endpoint and the keys."""

    is_remote = True

    def __init__(self, url: str) -> None:
        if not (match := _URL.fullmatch(url)):  # It is not quoted, because it may hold a key.
            raise FraudscoreError(
                "a bucket is named s3://BUCKET/PREFIX, with its keys in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY and any other endpoint in AWS_ENDPOINT_URL"
            )
        self.location = f"s3://{match[1]}{match[2]}"
        _check_variables()
        with self._reaching():
            self._looks = _client(match[1], match[2], LOOK_SECONDS)
            self._transfers = _client(match[1], match[2], TRANSFER_SECONDS)

    def signatures(self, suffix: str) -> dict[str, object]:
        with self._reaching():
            objects = self._transfers.list_with_delimiter()["objects"]
        return {each["path"]: each["e_tag"] for each in objects if each["path"].endswith(suffix)}

    def signature(self, name: str) -> object:
        with self._reaching(), suppress(FileNotFoundError):
            return self._looks.head(name)["e_tag"]
        return None

    def read(self, name: str, limit: int | None = None) -> Stored | None:
        with self._reaching(), suppress(FileNotFoundError):
            result, data = self._transfers.get(name), bytearray()
            tag = result.meta["e_tag"]
            for chunk in result:
                data += chunk
                if limit and len(data) >= limit:
                    break
            return Stored(bytes(data[:limit]), tag)
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._reaching():
            self._transfers.put(name, data, use_multipart=False)

    def writing(self) -> AbstractContextManager[None]:
        return nullcontext()

    def replace(self, name: str, old: Stored | None, data: bytes) -> bool:
        lost = suppress(exceptions.PreconditionError, exceptions.AlreadyExistsError)
        with self._reaching(". The change may have been made; see `fraudscore models list`"), lost:
            self._transfers.put(name, data, mode={"e_tag": old.tag} if old else "create")
            return True
        return False

    @contextmanager
    def _reaching(self, advice: str = "") -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, OSError, ValueError) as error:
            raise UnreachableError(f"cannot use {self.location}: {_cause(error)}{advice}") from None


def _client(bucket: str, prefix: str, seconds: int) -> S3Store:
    return S3Store(
        bucket,
        prefix=prefix or None,
        # HTTP is used only where AWS_ENDPOINT_URL asks for it.
        client_options={"allow_http": True, "timeout": timedelta(seconds=seconds)},
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=LOOK_SECONDS)},
    )


def _check_variables() -> None:
    """Refuse AWS_* values that would crash obstore. None is quoted, since it may be a secret."""
    for name, value in os.environ.items():
        if name.startswith("AWS_") and not value.isprintable():
            raise FraudscoreError(f"{name} holds a line break or a control character; remove it")
        if name.startswith("AWS_ENDPOINT") and not _ENDPOINT.fullmatch(value):
            raise FraudscoreError(f"{name} must be a URL such as https://HOST:PORT, or not be set")


def _cause(error: Exception) -> str:
    """One line, which stays the same while an outage lasts. obstore's own text has timings."""
    text = str(error)
    if not (server := re.search(r"Error performing [A-Z]+ (https?://[^/\s]+)", text)):
        return text.partition("\n")[0]
    if status := re.search(r"status code: (\d+[\w ]*)", text):
        code = re.search(r"<Code>(\w+)</Code>", text)
        problem = f"answered {status[1]}" + (f" ({code[1]})" if code else "")
    elif "Certificate" in text:
        problem = "has a certificate that is not trusted"
    else:
        problem = "did not answer in time" if "kind: Timeout" in text else "cannot be reached"
    return f"{server[1]} {problem}; check the bucket's name and the AWS_* variables"
