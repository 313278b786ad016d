"""Low-discrepancy sampling. A fixed stride could put every sampled row at the same time of day."""

import numpy as np

from cloche.arrays import FloatArray

GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2


def generate_golden_sequence(count: int, first: float = 0) -> FloatArray:
    """Return `count` numbers in [0, 1), starting at `first`, each in one of the widest gaps between earlier ones."""
    return np.asarray((first + np.arange(count) * GOLDEN_RATIO_CONJUGATE) % 1)
