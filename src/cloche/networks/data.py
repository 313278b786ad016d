"""The types that all networks share, and helpers for their training data."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

type AnyArray = Any
"""A NumPy or JAX array."""
type Weights = Mapping[str, AnyArray]
"""A network's arrays by name. Model and sensor files store these names, so they must not change."""
type Network = Callable[[Weights, AnyArray], AnyArray]
"""The forward pass, `network(weights, x) -> y`. A module-level function, so that JAX can cache its compiled code."""


class Dataset(NamedTuple):
    """Samples in chronological order."""

    x: AnyArray
    """Inputs shaped (sample, ...), with no NaN."""
    y: AnyArray
    """Outputs shaped (sample, output). Gradient training leaves a NaN out of the loss."""

    def split(self, validation_fraction: float) -> tuple[Dataset, Dataset]:
        """Return the training set and the validation set, which has the latest samples and at least one."""
        split_index = len(self.y) - max(1, round(validation_fraction * len(self.y)))
        return Dataset(self.x[:split_index], self.y[:split_index]), Dataset(self.x[split_index:], self.y[split_index:])

    def split_blocks(self, validation_fraction: float, block_count: int, gap: int) -> tuple[Dataset, Dataset]:
        """Return a training set, and a validation set of the latest samples in each of `block_count` equal periods.

        One block would favour whatever suits its weather. The `gap` samples on each side of a block, which share rows
        with it, are in neither set, but a gap is no longer than the block.
        """
        is_validation, is_excluded = np.zeros((2, len(self.y)), bool)
        length = max(1, round(validation_fraction * len(self.y) / block_count))
        for end in np.arange(1, block_count + 1) * len(self.y) // block_count:
            is_validation[end - length : end] = True
            is_excluded[end - length - min(gap, length) : end + min(gap, length)] = True
        return Dataset(self.x[~is_excluded], self.y[~is_excluded]), Dataset(
            self.x[is_validation], self.y[is_validation]
        )


def subsample_rows(values: AnyArray, max_rows: int) -> AnyArray:
    """Take every n-th row, with the smallest n that leaves at most `max_rows`."""
    return values[:: math.ceil(len(values) / max_rows)]


def compute_rms_radius(x: AnyArray) -> AnyArray:
    """Return the root mean square distance of the rows of `x` from their mean, or 1 if they are all equal."""
    return np.sqrt(x.var(axis=0).sum()) or 1.0
