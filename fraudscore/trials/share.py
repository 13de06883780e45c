"""Which payments a trial decides. It depends on the payment alone, so every replica agrees."""

import re
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from msgspec import UNSET

from fraudscore.answers import Id
from fraudscore.arrays import Floats

# The ids that the log makes for payments that came without one, with a V2 request's row number.
_MADE = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}(:[0-9]+)?")
UNNAMED = f"{0:016}-{0:016}"  # One of that form, for a request that is not logged.


def draws(ids: Sequence[Id], values: Floats) -> Floats:
    """(n,) a number from 0 to 1 for each payment. The trial decides those below its share.

    A payment with no id of its own would get a new one on each retry, so its values are hashed.

    >>> draws(["p1", 7, "7"], np.zeros((3, 1))).round(4)
    array([0.9755, 0.063, 0.063])
    """
    digests = b"".join(
        blake2b(
            values[row].tobytes() if _is_unnamed(key) else str(key).encode(), digest_size=4
        ).digest()
        for row, key in enumerate(ids or [UNSET] * len(values))
    )
    return np.frombuffer(digests, ">u4").astype(np.float64) / 2**32


def _is_unnamed(key: Id) -> bool:
    return key is UNSET or key == "" or bool(isinstance(key, str) and _MADE.fullmatch(key))
