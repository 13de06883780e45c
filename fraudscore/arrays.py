"""Names for the array types that the modules pass to each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Seen = NDArray[np.float32]  # (n, keys, totals): the history that each payment saw; NaN for none.
