"""Averaging and smoothing along the last axis. The weights are cached, so callers must not modify them."""

from functools import cache

import numpy as np

from cloche.arrays import Array

TRUNCATION_SIGMAS = 4


@cache
def build_decay_weights(count: int, half_life: float) -> Array:
    """Return `count` weights that sum to 1 and halve every `half_life` entries."""
    weights = 0.5 ** (np.arange(count, dtype=np.float32) / half_life)
    return np.asarray(weights / weights.sum())


def average_last(values: Array, row_count: int) -> Array:
    """Return (..., 1): the mean of the last `row_count` rows of `values` (..., row). `np.mean` takes thrice as long."""
    return np.asarray(values[..., -row_count:] @ _build_uniform_weights(row_count))


def smooth_rows(values: Array, sigma: float, circular: bool = False) -> Array:
    """Smooth `values` (..., row) with a Gaussian kernel of `sigma` rows."""
    return np.asarray(values @ _build_smoother(values.shape[-1], sigma, circular))


@cache
def _build_uniform_weights(row_count: int) -> Array:
    return np.full((row_count, 1), 1 / row_count, np.float32)


@cache
def _build_smoother(row_count: int, sigma: float, circular: bool) -> Array:
    distances = abs(np.arange(row_count)[:, None] - np.arange(row_count))
    distances = np.minimum(distances, row_count - distances) if circular else distances
    weights = np.exp(-0.5 * (distances / sigma) ** 2) * (distances < TRUNCATION_SIGMAS * sigma)
    return np.asarray(weights / weights.sum(axis=0), np.float32)
