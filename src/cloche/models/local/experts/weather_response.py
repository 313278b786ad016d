"""The weather expert: a Gaussian process from the weather to the targets, fitted on hourly means.

Its kernel makes two hours similar when their weather is similar, when they share a time of day, and when they are
close in time.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from cloche.arrays import Array
from cloche.models.local.context import ContextWindow
from cloche.models.local.grid import STEPS_PER_DAY, STEPS_PER_HOUR, build_lead_interpolator
from cloche.models.local.kernels import average_last, smooth_rows

PREDICTED_LEADS = range(0, STEPS_PER_DAY + 1, 3)
NOISE_VARIANCE = 0.04
RBF_GAMMA = 0.08
WINDOW_WEIGHTS = frozendict({STEPS_PER_HOUR: 1, 3 * STEPS_PER_HOUR: 0.7, STEPS_PER_DAY: 0.5})
"""The kernel's inputs are trailing means of the weather over these numbers of grid steps, with these weights."""
SOLVER_BLOCK_SIZE = 24
"""A day's hours, so that it divides their number."""


@dataclass(frozen=True)
class WeatherResponse:
    recent_weather: Array
    """(column, row): the last two days."""
    weather_mean: Array
    weather_std: Array
    training_inputs: Array
    """(input, hour)"""
    coefficients: Array
    """(target, hour)"""
    target_mean: Array

    @classmethod
    def fit(cls, context: ContextWindow, target_count: int, weather_indexes: list[int]) -> Self:
        """Fit the response of the targets to the context's columns `weather_indexes`."""
        weather, mean, std = (values[weather_indexes] for values in (context.values, context.mean, context.std))
        row_count, target_mean = weather.shape[1], context.mean[:target_count]
        inputs = _build_inputs((weather - mean) / std, range(STEPS_PER_HOUR - 1, row_count, STEPS_PER_HOUR))
        covariance = _evaluate_kernel(inputs, inputs, _build_time_terms(row_count)[0])
        # An hour that was filled, not measured, gets a large noise variance.
        observed_hours = context.observed_rows.reshape(-1, STEPS_PER_HOUR).any(axis=1)
        covariance.ravel()[:: len(covariance) + 1] += NOISE_VARIANCE + 1 - observed_hours
        hours = context.values[:target_count].reshape(target_count, -1, STEPS_PER_HOUR)
        coefficients = solve_by_blocks(covariance, (average_last(hours, STEPS_PER_HOUR)[..., 0] - target_mean).T).T
        return cls(weather[:, -2 * STEPS_PER_DAY :], mean, std, inputs, coefficients, target_mean)

    def predict(self, scenario: Array) -> Array:
        """Return (target, lead + 1) under the weather `scenario` (column, lead), from the start of the forecast on."""
        weather = np.concatenate([self.recent_weather, scenario, scenario[:, -1:].repeat(STEPS_PER_HOUR, 1)], axis=1)
        # Each query is the hour that is centred on its lead.
        first_row = self.recent_weather.shape[1] - 1 + STEPS_PER_HOUR // 2
        end_rows = range(first_row, first_row + PREDICTED_LEADS.stop, PREDICTED_LEADS.step)
        inputs = _build_inputs((weather - self.weather_mean) / self.weather_std, end_rows)
        _, time_terms = _build_time_terms(self.training_inputs.shape[1] * STEPS_PER_HOUR)
        response = self.coefficients @ _evaluate_kernel(inputs, self.training_inputs, time_terms).T + self.target_mean
        return np.concatenate([response[:, :1], response @ build_lead_interpolator(tuple(PREDICTED_LEADS))], axis=1)


def estimate_sensitivity(context: ContextWindow, indoor_index: int, outdoor_index: int) -> Array:
    """Return (lead): the slope of the indoor anomaly on the outdoor one at each time of day, clipped to [0, 1]."""
    products = context.anomalies[[indoor_index, outdoor_index]] * context.anomalies[outdoor_index]
    mean_products = products.reshape(2, -1, STEPS_PER_DAY).mean(axis=1)
    covariance, variance = smooth_rows(mean_products, sigma=2 * STEPS_PER_HOUR, circular=True)
    return np.asarray(covariance / (variance + 0.05)).clip(0, 1)


def solve_by_blocks(matrix: Array, right_sides: Array) -> Array:
    """Solve the symmetric positive definite system `matrix` by a block LDLᵀ factorisation.

    It takes a quarter of the time of `np.linalg.solve`, which uses neither the symmetry nor single precision.
    Importing SciPy for its Cholesky solver would cost more than all the solves of a training.
    """
    size = len(matrix)
    blocks = [slice(start, start + SOLVER_BLOCK_SIZE) for start in range(0, size, SOLVER_BLOCK_SIZE)]
    # The upper triangles become D Lᵀ and Lᵀ, each followed by the right sides as elimination leaves them.
    scaled_rows = np.concatenate([matrix, right_sides], axis=1)
    unit_rows = np.empty_like(scaled_rows)
    for block in blocks:
        earlier, later = slice(block.start), slice(block.start, None)
        rows = scaled_rows[block, later]
        rows -= unit_rows[earlier, block].T @ scaled_rows[earlier, later]
        np.matmul(np.linalg.inv(scaled_rows[block, block]), rows, out=unit_rows[block, later])
    solution = unit_rows[:, size:].copy()
    for block in reversed(blocks):
        solution[block] -= unit_rows[block, block.stop : size] @ solution[block.stop :]
    return solution


def _build_inputs(weather: Array, end_rows: range) -> Array:
    """Return (input, end row): the weighted trailing means of the standardised `weather` (column, row)."""
    sums = np.concatenate([weather[:, :1].repeat(STEPS_PER_DAY, axis=1), weather], axis=1).cumsum(axis=1)

    def get_sums(lag: int) -> Array:
        return sums[:, STEPS_PER_DAY - lag :][:, end_rows.start : end_rows.stop : end_rows.step]

    return np.concatenate(
        [(get_sums(0) - get_sums(window)) * (weight / window) for window, weight in WINDOW_WEIGHTS.items()]
    )


def _evaluate_kernel(left: Array, right: Array, time_terms: Array) -> Array:
    """Return the covariances between the hours of `left` and of `right`, which are (input, hour)."""
    offset, linear_weight, rbf_weight = time_terms
    # The squared norms go in as two more inputs, so that one product gives the exponents.
    left_norms, right_norms = (-RBF_GAMMA * np.vecdot(inputs, inputs, axis=0) for inputs in (left, right))
    extended_left = np.vstack([2 * RBF_GAMMA * left, left_norms, np.ones_like(left_norms)])
    kernel = extended_left.T @ np.vstack([right, np.ones_like(right_norms), right_norms])
    np.exp(kernel, out=kernel)
    kernel *= rbf_weight
    kernel += offset
    # With one array on both sides, NumPy would compute a triangle and mirror it, which is slower for so few inputs.
    kernel += linear_weight * (left.T @ right.copy())
    return np.asarray(kernel)


@cache
def _build_time_terms(row_count: int) -> tuple[Array, Array]:
    """Return the kernel's terms that depend on time alone: among the training hours, and from the queries to them.

    Each stacks an offset, the weight of the weather's linear kernel and the weight of its RBF kernel.
    """
    hour_midpoints = np.arange(STEPS_PER_HOUR - 1, row_count, STEPS_PER_HOUR) - (STEPS_PER_HOUR - 1) / 2

    # The terms depend on the lag alone, which is a whole number of half rows.
    lag_days = np.arange(2 * (row_count + STEPS_PER_DAY)) / (2 * STEPS_PER_DAY)
    phase_distance = np.sin(np.pi * lag_days) ** 2
    daily_cycle = 0.3 * np.exp(-phase_distance / 0.06 - lag_days / 25)
    fast_drift, slow_drift = 0.06 * np.exp(-lag_days / 0.2), 0.1 * np.exp(-lag_days / 6)
    phase_similarity = np.exp(-phase_distance / 0.5)
    linear_weight = 0.05 + 0.05 * phase_similarity
    rbf_weight = (0.2 + 0.2 * phase_similarity) * np.exp(-lag_days / 30)
    terms = np.stack([daily_cycle + fast_drift + slow_drift, linear_weight, rbf_weight]).astype(np.float32)

    def select_terms(rows: Array) -> Array:
        return np.asarray(terms.take((2 * abs(rows[:, None] - hour_midpoints)).astype(int), axis=1))

    return select_terms(hour_midpoints), select_terms(row_count - 1.0 + np.array(PREDICTED_LEADS))
