"""Handing joblib's tasks to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from fraudscore.errors import FraudscoreError

WAIT_SECONDS = 10


@contextmanager
def spread(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    import distributed
    import joblib

    try:
        client = distributed.Client(address, timeout=WAIT_SECONDS)
    except (OSError, ValueError) as error:
        raise FraudscoreError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except TimeoutError:
            raise FraudscoreError(f"the Dask scheduler at {address} has no workers") from None
        with joblib.parallel_config(backend="dask"):
            yield
