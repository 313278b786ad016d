"""Autoregressive experts: ridge regressions and nearest neighbours on the recent values of every column.

Leads, lags and window lengths are in grid steps.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from cloche.arrays import Array
from cloche.models.local.context import ContextWindow
from cloche.models.local.grid import STEPS_PER_DAY, STEPS_PER_HOUR, build_lead_interpolator
from cloche.models.local.kernels import average_last, build_decay_weights

type LeadPenalties = dict[tuple[int, ...], float]
"""Groups of leads that share a ridge system, each with a factor on `BASE_PENALTY`."""

# Longer leads have fewer independent examples, and so a larger penalty.
ANOMALY_PENALTIES: LeadPenalties = {
    (1, 2, 3): 1.0,
    (4, 6, 9): 3.0,
    (12, 18, 27, 36): 12.0,
    (54, 72, 96, 120, 144): 50.0,
}
BALANCE_PENALTIES: LeadPenalties = {(1, 2, 3): 0.4, (4, 6, 9): 1.2}
BASE_PENALTY = 25
CROSS_COLUMN_PENALTY_FACTOR = 12.0
TARGET_WINDOWS = (1, 2, 3, 4, 6, 9, 12, 18, 36, 72, 144)
COVARIATE_WINDOWS = (1, 3, 12, 72)
ERROR_SCALE_LEADS = (1, 3, 6, 12, 24, 72)

NEIGHBOUR_COUNT = 20
NEIGHBOUR_LEADS = (1, 2, 3, 4, 6, 9, 12, 18, 27, 36)
# The weights of the terms in the distance between a past row and the last row.
LEVEL_WEIGHT = 2
CHANGE_WEIGHTS_BY_LAG = frozendict({1: 0.25, 3: 0.25, 12: 0.2})
ALL_COLUMNS_WEIGHT = 1.5
TIME_OF_DAY_WEIGHT = 1.2
AGE_WEIGHT = 0.5
MISSING_WEIGHT = 10


class NeighbourPrediction(NamedTuple):
    """Weighted means over the nearest neighbours. Each is (target, lead), and constant after the last fitted lead."""

    change: Array
    anomaly_change: Array
    spread: Array
    """The mean absolute deviation of `change`."""


def estimate_error_scale(context: ContextWindow, target_count: int) -> Array:
    """Return (target, lead): the mean absolute change of the anomaly over each lead, kept above zero."""
    anomalies = np.ascontiguousarray(context.anomalies[:target_count, ::-1])
    row_count = anomalies.shape[1]
    anomaly_changes = [
        abs(anomalies[:, lead:] - anomalies[:, :-lead]) @ build_decay_weights(row_count - lead, 5 * STEPS_PER_DAY)
        for lead in ERROR_SCALE_LEADS
    ]
    # One or two days equal their daily cycle and have no anomalies, so a fraction of the cycle's change is added.
    cycle_changes = _compute_cycle_changes(context.daily_cycle[:target_count], ERROR_SCALE_LEADS)
    observed_days = [np.count_nonzero(observed) / STEPS_PER_DAY for observed in context.observed[:target_count]]
    cycle_fraction = 0.3 / np.maximum(observed_days, 1, dtype=np.float32) ** 2
    scale = anomaly_changes + cycle_fraction * average_last(abs(cycle_changes), STEPS_PER_DAY)[..., 0]
    return np.asarray(scale.T @ build_lead_interpolator(ERROR_SCALE_LEADS) + 0.004 * context.std[:target_count])


def predict_anomaly_change(context: ContextWindow, target_count: int) -> Array:
    """Return (target, lead): the change of each target's anomaly, by regression on the anomalies of every column."""
    series = context.anomalies / context.anomaly_scale
    regressors, source_columns = _build_regressors(series, target_count, TARGET_WINDOWS, COVARIATE_WINDOWS)
    changes = _predict_by_ridge(context, regressors, source_columns, series[:target_count], ANOMALY_PENALTIES)
    return changes * context.anomaly_scale[:target_count]


def predict_linear_balance(context: ContextWindow, target_count: int) -> Array:
    """Return (target, lead): the change over the next 90 minutes, by regression on the readings themselves.

    This is a linear heat and moisture balance: it fits how fast the air follows the pipes, the vents and the sun.
    """
    series = (context.values - context.mean) / context.std
    cycle = ((context.daily_cycle - context.mean) / context.std)[:target_count]
    cycle_terms = np.tile([*_compute_cycle_changes(cycle, (2, STEPS_PER_HOUR)), cycle], context.day_count)
    regressors, source_columns = _build_regressors(
        series, target_count, TARGET_WINDOWS[:7], COVARIATE_WINDOWS[:3], cycle_terms
    )
    changes = _predict_by_ridge(context, regressors, source_columns, series[:target_count], BALANCE_PENALTIES)
    return changes * context.std[:target_count]


def predict_from_neighbours(context: ContextWindow, target_count: int) -> NeighbourPrediction:
    """Average what followed the `NEIGHBOUR_COUNT` past rows that are nearest to the last row."""
    row_count = context.values.shape[1]
    # The last three rows have too little after them.
    distances = _compute_row_distances(context, target_count)[:, :-3]
    neighbour_rows = np.argpartition(distances, NEIGHBOUR_COUNT)[:, None, :NEIGHBOUR_COUNT]
    target_indexes = np.arange(target_count)[:, None, None]
    distances = distances[target_indexes, neighbour_rows]
    # The axes are (target, lead, neighbour), and the lead of 0 is the neighbour itself.
    lead_rows = neighbour_rows + np.array([0, *NEIGHBOUR_LEADS])[:, None]
    weights = np.exp(-2 * distances / (average_last(distances, NEIGHBOUR_COUNT) + 1e-6))
    weights = weights * (lead_rows[:, 1:] < row_count) + 1e-9
    weights /= weights.sum(axis=2, keepdims=True)
    indexes = np.minimum(lead_rows, row_count - 1) + target_indexes * row_count
    paths = np.stack([context.values.take(indexes), context.anomalies.take(indexes)])
    changes = paths[:, :, 1:] - paths[:, :, :1]
    mean_change, mean_anomaly_change = np.vecdot(weights, changes)
    spread = np.vecdot(weights, abs(changes[0] - mean_change[..., None]))
    interpolator = build_lead_interpolator(NEIGHBOUR_LEADS)
    return NeighbourPrediction(*(values @ interpolator for values in (mean_change, mean_anomaly_change, spread)))


def _compute_cycle_changes(cycle: Array, leads: tuple[int, ...]) -> Array:
    """Return (lead, column, row): the change of the periodic `cycle` (column, row) over each of `leads`."""
    two_cycles = np.concatenate([cycle, cycle], axis=1)
    return np.asarray(np.array([two_cycles[:, lead : lead + STEPS_PER_DAY] for lead in leads]) - cycle)


def _compute_row_distances(context: ContextWindow, target_count: int) -> Array:
    """Return (target, row): the distance of each row of the context from its last row."""
    values = context.values
    column_count, row_count = values.shape
    column_weights = np.eye(target_count, column_count, dtype=np.float32) + ALL_COLUMNS_WEIGHT / column_count
    differences = values - values[:, -1:]
    distances = LEVEL_WEIGHT * column_weights / context.std.T @ np.abs(differences, out=differences)
    for lag, weight in CHANGE_WEIGHTS_BY_LAG.items():
        np.subtract(values.ravel()[lag:], values.ravel()[:-lag], out=differences.ravel()[lag:])
        differences[:, :lag] = values[:, :lag] - values[:, :1]
        change_scale = average_last(abs(differences), row_count) + 0.01 * context.std
        differences -= differences[:, -1:].copy()
        distances += weight * column_weights / change_scale.T @ np.abs(differences, out=differences)
    distances += _build_time_distances(row_count)
    distances[~context.observed[:target_count]] += MISSING_WEIGHT
    return np.asarray(distances)


@cache
def _build_time_distances(row_count: int) -> Array:
    phase_distances = 1 - np.cos(2 * np.pi * np.arange(1, row_count + 1, dtype=np.float32) / STEPS_PER_DAY)
    return np.asarray(TIME_OF_DAY_WEIGHT * np.sqrt(phase_distances) + np.linspace(AGE_WEIGHT, 0, row_count), np.float32)


def _build_regressors(
    series: Array,
    target_count: int,
    target_windows: tuple[int, ...],
    covariate_windows: tuple[int, ...],
    target_terms: Array | None = None,
) -> tuple[Array, Array]:
    """Return the (regressor, row) matrix for `series` (column, row), and each regressor's source column.

    The regressors are differences between trailing means over growing windows, which are less correlated than lags.
    They are followed by any `target_terms` (term, target, row).
    """
    column_count, row_count = series.shape
    targets, covariates = range(target_count), range(target_count, column_count)
    source_columns = [*targets] * len(target_windows) + [*covariates] * len(covariate_windows)
    source_columns += [*targets] * (0 if target_terms is None else len(target_terms))
    regressors, first_row = np.empty((len(source_columns), row_count), np.float32), 0
    for group, windows in ((series[:target_count], target_windows), (series[target_count:], covariate_windows)):
        sums = np.zeros((len(group), STEPS_PER_DAY + row_count), np.float32)
        latest_sums = np.cumsum(group, axis=1, out=sums[:, STEPS_PER_DAY:])
        window_sums = np.empty((len(windows), *group.shape), np.float32)
        for window, out in zip(windows, window_sums, strict=True):
            np.subtract(latest_sums, sums[:, STEPS_PER_DAY - window : -window], out=out)
        out = regressors[first_row : (first_row := first_row + len(windows) * len(group))]
        np.matmul(_build_differencer(windows), window_sums.reshape(len(windows), -1), out=out.reshape(len(windows), -1))
    if target_terms is not None:
        regressors[first_row:] = target_terms.reshape(-1, row_count)
    return regressors, np.array(source_columns)


@cache
def _build_differencer(windows: tuple[int, ...]) -> Array:
    """Return the matrix that turns the sums over `windows` into each mean minus the next."""
    return np.asarray((np.eye(len(windows)) - np.eye(len(windows), k=1)) / windows, np.float32)


def _predict_by_ridge(
    context: ContextWindow, regressors: Array, source_columns: Array, series: Array, lead_penalties: LeadPenalties
) -> Array:
    """Return (target, lead): the next changes of `series` (target, row), by ridge regression on `regressors`.

    It overwrites `regressors`.
    """
    target_count, row_count = series.shape
    leads = tuple(lead for group in lead_penalties for lead in group)
    changes = np.zeros((len(leads), target_count, row_count), np.float32)
    for change, lead in zip(changes, leads, strict=True):
        np.subtract(series[:, lead:], series[:, :-lead], out=change[:, :-lead])

    # Old rows get less weight, and so do volatile ones, which makes the fit robust.
    short_changes = changes[:4].reshape(-1, row_count)
    volatility = np.einsum("cr,cr->r", short_changes, short_changes) / len(short_changes)
    robust_weights = 1 / (0.5 + np.sqrt(volatility / (average_last(volatility, row_count) + 1e-9)))
    recency_weights = build_decay_weights(row_count, 6 * STEPS_PER_DAY)[::-1] * row_count
    weights = recency_weights * robust_weights * context.observed_rows
    last_regressors, root_weights = regressors[:, -1].copy(), np.sqrt(weights)
    regressors *= root_weights
    gram = regressors @ regressors.T
    is_same_column = source_columns == np.arange(target_count)[:, None]
    penalty = BASE_PENALTY * np.where(is_same_column, 1, CROSS_COLUMN_PENALTY_FACTOR)
    penalty = penalty * (gram.diagonal() / (weights.sum() + 1e-9) + 1e-3)
    systems = np.empty((len(lead_penalties), target_count, *gram.shape))
    systems[:] = gram.astype(float)
    np.einsum("...ii->...i", systems)[:] += np.multiply.outer(list(lead_penalties.values()), penalty)
    # Only the last row is predicted, so one solve for its regressors gives the rows' weights for a group of leads.
    solutions = np.linalg.solve(systems, last_regressors).astype(np.float32).reshape(-1, len(gram))
    row_weights = (solutions @ regressors * root_weights).reshape(-1, target_count, row_count)
    groups = np.split(changes, np.cumsum([len(group) for group in lead_penalties])[:-1])
    predictions = np.concatenate(list(map(np.vecdot, row_weights, groups, strict=True)))
    return np.asarray(predictions.T @ build_lead_interpolator(leads))
