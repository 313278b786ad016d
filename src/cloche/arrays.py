"""Type aliases for NumPy arrays, and the choice of an array library."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]


def get_namespace(values: Any) -> Any:
    """Return the library that `values` belongs to, such as `jax.numpy`. For numbers and Series it is NumPy."""
    return np if isinstance(values, np.ndarray) else getattr(values, "__array_namespace__", lambda: np)()
