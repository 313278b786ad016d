"""Fitting the parameters to day-long rollouts, by damped Gauss-Newton steps on a robust loss with a Gaussian prior.

A rollout's time is mostly NumPy's overhead for each operation, so a batch with every parameter perturbed costs little
more than one member. Finite differences therefore need neither JAX nor compilation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cloche.arrays import Array
from cloche.models.physics.parameters import NAMES
from cloche.models.physics.periods import Course, Periods
from cloche.models.physics.record import STEPS_PER_DAY, compute_mean
from cloche.models.physics.rollout import HEATING, pair_all, roll_out

# The residuals are those of `OUTPUTS`, and of the day's mean heating.
RESIDUAL_WEIGHTS = np.array([2, 1, 1, 0.4, 0.2, 0.5])
MIN_RESIDUAL_SCALES = np.array([0.2, 1.5, 15, 1, 0.02, 0.4])
HUBER_WIDTH = 0.5
"""In residual scales."""
DAMPINGS = np.array([0, 2, 16, 128, np.inf])
"""Each iteration tries all of them. The last one keeps the parameters as they are."""
TRAINING_STRIDE = 61
"""Steps between periods, for a long log. Periods start at every time of day."""
MIN_TRAINING_PERIODS = 16
DRIFT = 0.35
"""How far each score may have moved since training, as the crop grows and the season turns."""


class FitSchedule(NamedTuple):
    iteration_count: int
    perturbation: float
    """Of a score. It is large, to see past the kinks that set-points make."""
    step_weight: float
    """Successive residuals are far from independent, so each counts for this much of an observation."""
    half_life_days: float


TRAINING = FitSchedule(iteration_count=10, perturbation=0.1, step_weight=0.04, half_life_days=20)
UPDATE = FitSchedule(iteration_count=2, perturbation=0.2, step_weight=0.2, half_life_days=10)


class Fit(NamedTuple):
    """A Gaussian distribution of the parameters' scores."""

    scores: Array
    precision: Array
    residual_scales: Array


PRIOR = Fit(np.zeros(len(NAMES)), np.eye(len(NAMES)), 3 * MIN_RESIDUAL_SCALES)


def fit_parameters(course: Course) -> Fit:
    stride = int(np.clip((course.step_count - STEPS_PER_DAY) // MIN_TRAINING_PERIODS, 1, TRAINING_STRIDE))
    # Where the venting set-point is inferred, the vents may be moved by hand, and only their log shows what they do.
    periods = course.cut_periods(stride, replays_vents="setpoint_vent" not in course.record)
    schedule = TRAINING._replace(step_weight=TRAINING.step_weight * stride / TRAINING_STRIDE)
    return _minimise_loss(PRIOR, periods, schedule, None)[0]


def update_fit(fit: Fit, periods: Periods) -> tuple[Fit, Array]:
    """Return `fit` adapted to recent `periods`, and its outputs (period, step, output) in them."""
    covariance = np.linalg.inv(fit.precision) + DRIFT**2 * PRIOR.precision
    return _minimise_loss(fit._replace(precision=np.linalg.inv(covariance)), periods, UPDATE, fit.residual_scales)


def _minimise_loss(prior: Fit, periods: Periods, schedule: FitSchedule, scales: Array | None) -> tuple[Fit, Array]:
    """Return the posterior and its outputs. Without `scales`, those of the residuals are estimated too."""
    if not len(periods.ages):
        return prior, periods.measured
    is_measured = np.isfinite(_append_mean_heating(periods.measured, np.fmax.reduce))
    recency = 0.5 ** (periods.ages / schedule.half_life_days)
    weights = schedule.step_weight * recency[:, None, None] * RESIDUAL_WEIGHTS * is_measured

    def simulate(scores: Array) -> Array:
        outputs = roll_out(scores, periods.inputs, periods.starts, pair_all(len(scores), len(periods.ages)))
        return outputs.reshape(len(scores), *periods.measured.shape)

    def compute_residuals(outputs: Array) -> Array:
        return _append_mean_heating(np.nan_to_num(periods.measured - outputs), np.mean)

    fit, identity = prior, PRIOR.precision
    for iteration in range(schedule.iteration_count):
        perturbation = schedule.perturbation * (-1) ** iteration
        outputs = simulate(fit.scores + np.vstack([0 * fit.scores, perturbation * identity]))
        residuals = compute_residuals(outputs[0])
        magnitudes = np.where(is_measured, abs(residuals), np.nan).reshape(-1, len(RESIDUAL_WEIGHTS))
        scale = np.fmax(compute_mean(magnitudes), MIN_RESIDUAL_SCALES) if scales is None else scales
        root_weights = (np.sqrt(weights / np.hypot(1, residuals / scale / HUBER_WIDTH)) / scale).astype(np.float32)
        jacobian = _append_mean_heating(outputs[1:] - outputs[0], np.mean) * (root_weights / perturbation)
        jacobian = jacobian.reshape(len(NAMES), -1)
        precision = jacobian @ jacobian.T + prior.precision
        gradient = jacobian @ (residuals * root_weights).ravel() - prior.precision @ (fit.scores - prior.scores)

        eigenvalues, eigenvectors = np.linalg.eigh(precision)
        steps = (gradient @ eigenvectors / (eigenvalues + DAMPINGS[:, None])) @ eigenvectors.T
        candidates = fit.scores + steps.clip(-1, 1)
        outputs, departures = simulate(candidates), candidates - prior.scores
        losses = HUBER_WIDTH**2 * (weights * np.hypot(1, compute_residuals(outputs) / scale / HUBER_WIDTH))
        best = np.argmin(losses.sum(axis=(1, 2, 3)) + (departures @ prior.precision * departures).sum(axis=1) / 2)
        fit = Fit(candidates[best], precision, scale)
    return fit, outputs[best]


def _append_mean_heating(values: Array, reduce: Callable[..., Array]) -> Array:
    """Append to `values` (..., step, output) their heating, reduced over the steps."""
    heating = values[..., [HEATING]]
    return np.concatenate([values, np.broadcast_to(reduce(heating, axis=-2, keepdims=True), heating.shape)], axis=-1)
