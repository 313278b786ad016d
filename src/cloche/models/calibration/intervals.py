"""The distribution of a model's errors, which gives its intervals and sample paths.

A held-out error is standardised by the method's spread on that side. The distribution of standardised errors has three
parts: a scale for each lead, one shape for all leads, and a Gaussian copula across leads and targets. Each part is
shrunk towards a general prior, less so as the number of held-out days grows.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from cloche.arrays import Array

REFERENCE_LEVEL = 0.8
DEFAULT_PATH_COUNT = 200
PRIOR_DAYS = 5.0
"""The number of held-out days that weigh as much as the prior."""
SCALE_POOLING = 0.6
"""The weight of the mean over all leads and targets in each log scale, for a method that predicts its spread."""
DENSE_LEAD_COUNT, SPARSE_LEAD_COUNT = 144, 16
PRIOR_PATH_COUNT = 12
PRIOR_TIME_CONSTANT_H = 4.0
MAX_EMPIRICAL_LEVEL = 0.99
"""Rarer errors are seldom in the held-out rows, so beyond this level the tail is that of a Laplace distribution."""

# The shape is tabulated at these normal scores, which correspond to central intervals of `LEVELS`.
NORMAL_SCORES = np.linspace(0, 5, 51)
LEVELS = np.array([2 * NormalDist().cdf(score) - 1 for score in NORMAL_SCORES])
LAPLACE_SHAPE = np.log1p(-LEVELS) / np.log1p(-REFERENCE_LEVEL)


@dataclass(frozen=True, eq=False)
class ErrorDistribution:
    scale: Array
    """(step, target): the `REFERENCE_LEVEL` quantile of the absolute standardised error."""
    shape: Array
    """(level, target): the quantile at each of `LEVELS`, as a multiple of `scale`."""
    basis_paths: Array
    """(path, step, target): error paths whose random linear combinations sample the copula."""

    def select_targets(self, mask: Array) -> ErrorDistribution:
        """Return the distribution of the targets where the boolean `mask` is True."""
        if mask.all():
            return self
        return ErrorDistribution(self.scale[:, mask], self.shape[:, mask], self.basis_paths[:, :, mask])

    def compute_half_width(self, level: float) -> Array:
        """Return (step, target): the `level` quantile of the absolute standardised error."""
        return np.asarray(self.scale * [np.interp(level, LEVELS, shape) for shape in self.shape.T])

    def sample_errors(self, count: int, seed: int) -> Array:
        """Return (count, step, target): joint paths of standardised error, in antithetic pairs."""
        basis = self.basis_paths.astype(np.float32)
        basis /= np.linalg.norm(basis, axis=0)
        coefficients = np.random.default_rng(seed).standard_normal(((count + 1) // 2, len(basis)), np.float32)
        scores = np.tensordot(coefficients, basis, 1)
        magnitudes = np.stack(
            [np.interp(abs(scores[..., index]), NORMAL_SCORES, shape) for index, shape in enumerate(self.shape.T)], -1
        )
        errors = (np.sign(scores) * magnitudes * self.scale).astype(np.float32)
        return np.concatenate([errors, -errors])[:count]

    def get_default_samples(self, count: int) -> Array:
        """Return `sample_errors` for seed 0, which every forecast of a model shares."""
        if count not in self._samples_by_count:
            # In Fortran order each step's samples are adjacent, which makes their arithmetic and sorting faster.
            self._samples_by_count[count] = np.asfortranarray(self.sample_errors(count, seed=0))
        return self._samples_by_count[count]

    @cached_property
    def _samples_by_count(self) -> dict[int, Array]:
        return {}


def get_pooled_leads(lead_index: int) -> slice:
    """Return the leads whose errors are pooled with those of `lead_index`. Errors change fastest at short leads."""
    radius = (lead_index + 1) // 3
    return slice(lead_index - radius, lead_index + radius + 1)


def select_leads(lead_count: int) -> list[int]:
    """Return the leads at which to estimate a pooled statistic. Neighbouring long leads share most of their pools."""
    sparse_leads = (
        np.geomspace(min(DENSE_LEAD_COUNT, lead_count), lead_count, SPARSE_LEAD_COUNT).round().astype(int) - 1
    )
    return sorted({*range(min(DENSE_LEAD_COUNT, lead_count)), *sparse_leads.tolist()})


def fit_error_distribution(errors: Array, day_count: float, step_h: float, predicts_spread: bool) -> ErrorDistribution:
    """Fit standardised `errors` (start, step, target; NaN where unknown) from `day_count` held-out days.

    With `predicts_spread`, the method's spread already estimates an 80 % interval, so the scales are shrunk towards
    each other and towards 1.
    """
    data_weight = day_count / (day_count + PRIOR_DAYS)
    scale = estimate_scale(errors)
    scaled = errors / scale
    shape = np.stack([_fit_shape(abs(scaled[..., index]), data_weight) for index in range(errors.shape[2])], axis=1)
    # arcsinh makes heavy-tailed errors nearly normal, so that one outlying day does not dominate every sample.
    basis_paths = np.concatenate([np.nan_to_num(np.arcsinh(2 * scaled)), _sample_prior_paths(scale.shape, step_h)])
    if predicts_spread:
        scale = np.exp(data_weight * ((1 - SCALE_POOLING) * np.log(scale) + SCALE_POOLING * np.log(scale).mean()))
    return ErrorDistribution(scale, shape, basis_paths.astype(np.float16))


def estimate_scale(errors: Array) -> Array:
    """Return (step, target): the `REFERENCE_LEVEL` quantile of the magnitude of `errors` (start, step, target)."""
    return np.stack([_estimate_target_scale(abs(errors[..., index])) for index in range(errors.shape[2])], axis=1)


def _estimate_target_scale(magnitudes: Array) -> Array:
    """Return (step) for `magnitudes` (start, step). A lead without observations is interpolated from the others."""
    by_lead = np.ascontiguousarray(magnitudes.T)
    pools = {lead: by_lead[get_pooled_leads(lead)] for lead in select_leads(len(by_lead))}
    quantiles = {
        lead: _compute_quantile(observed, REFERENCE_LEVEL)
        for lead, pool in pools.items()
        if len(observed := pool[np.isfinite(pool)])
    }
    scale = np.interp(np.arange(magnitudes.shape[1]), list(quantiles), list(quantiles.values()))
    return np.asarray(np.maximum(scale, 1e-6))


def _compute_quantile(values: Array, level: float) -> float:
    """Equivalent to `np.quantile`, whose partition at several indexes is slower than a vectorised sort."""
    rank, fraction = divmod(level * (len(values) - 1), 1)
    neighbours = np.sort(values)[int(rank) : int(rank) + 2]
    return float(neighbours[0] + fraction * (neighbours[-1] - neighbours[0]))


def _fit_shape(magnitudes: Array, data_weight: float) -> Array:
    tail = np.maximum(LAPLACE_SHAPE - np.interp(MAX_EMPIRICAL_LEVEL, LEVELS, LAPLACE_SHAPE), 0)
    empirical = np.quantile(magnitudes[np.isfinite(magnitudes)], np.minimum(LEVELS, MAX_EMPIRICAL_LEVEL)) + tail
    return np.asarray(data_weight * empirical + (1 - data_weight) * LAPLACE_SHAPE)


def _sample_prior_paths(shape: tuple[int, ...], step_h: float) -> Array:
    """Return AR(1) paths of `shape` (step, target), which keep the samples varied where held-out errors are few."""
    correlation = np.exp(-step_h / PRIOR_TIME_CONSTANT_H)
    paths = np.random.default_rng(0).standard_normal((PRIOR_PATH_COUNT, *shape))
    for step in range(1, shape[0]):
        paths[:, step] = correlation * paths[:, step - 1] + np.sqrt(1 - correlation**2) * paths[:, step]
    return paths
