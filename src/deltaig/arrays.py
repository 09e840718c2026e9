"""Names for array types, so that signatures say what an array holds, and a test of order."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Index: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# One element of a structured array, whose fields compiled code reads as attributes.
Record: TypeAlias = Any

FLOAT32_EPS = float(np.finfo(np.float32).eps)
FLOAT64_EPS = float(np.finfo(np.float64).eps)


def counts_to(positions: Any, count: int) -> bool:
    """Whether these are 0, 1, … `count - 1`. Bytes compare far quicker than a short array does."""
    return np.asarray(positions, np.intp).tobytes() == _counting(count)


@lru_cache(maxsize=16)
def _counting(count: int) -> bytes:
    return np.arange(count, dtype=np.intp).tobytes()
