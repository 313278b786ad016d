"""Error metrics for forecasts against measured readings.

Every function takes arrays of one shape, the measured readings first, and uses only the points at which all of them
are finite. A score that those points cannot support is NaN.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from cloche.arrays import Array


def rmse(measured: ArrayLike, forecast: ArrayLike) -> float:
    """Root mean squared error, in the readings' unit."""
    return math.sqrt(mse(measured, forecast))


def mse(measured: ArrayLike, forecast: ArrayLike) -> float:
    """Mean squared error."""
    actual, predicted = _select_finite(measured, forecast)
    return _compute_mean((predicted - actual) ** 2)


def mae(measured: ArrayLike, forecast: ArrayLike) -> float:
    """Mean absolute error, in the readings' unit."""
    actual, predicted = _select_finite(measured, forecast)
    return _compute_mean(np.abs(predicted - actual))


def mape(measured: ArrayLike, forecast: ArrayLike) -> float:
    """Mean absolute error as a percentage of each reading.

    NaN where a reading is below 1 or below a tenth of the readings' mean: a frosty night or a dark light sensor would
    then decide the score alone.
    """
    actual, predicted = _select_finite(measured, forecast)
    if not actual.size or actual.min() < max(1.0, actual.mean() / 10):
        return math.nan
    return 100 * _compute_mean(np.abs(predicted - actual) / actual)


def r2(measured: ArrayLike, forecast: ArrayLike) -> float:
    """One minus the squared error over the readings' variance. NaN where the readings never change."""
    actual, predicted = _select_finite(measured, forecast)
    if not actual.size or actual.min() == actual.max():
        return math.nan
    return 1 - mse(actual, predicted) / float(actual.var())


def skill(measured: ArrayLike, forecast: ArrayLike, reference: ArrayLike) -> float:
    """The share of `reference`'s MAE that `forecast` removes: 1 is perfect, 0 no better, below 0 worse."""
    actual, predicted, baseline = _select_finite(measured, forecast, reference)
    reference_mae = mae(actual, baseline)
    return 1 - mae(actual, predicted) / reference_mae if reference_mae > 0 else math.nan


def coverage(measured: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> float:
    """The share of readings inside their interval, its ends included."""
    actual, low, high = _select_finite(measured, lower, upper)
    return _compute_mean((low <= actual) & (actual <= high))


def interval_score(measured: ArrayLike, lower: ArrayLike, upper: ArrayLike, level: float = 0.8) -> float:
    """Winkler's score: the interval's width, plus `2 / (1 - level)` times the distance by which it missed."""
    actual, low, high = _select_finite(measured, lower, upper)
    return _compute_mean(high - low + 2 / (1 - level) * np.abs(actual - actual.clip(low, high)))


def scores(measured: ArrayLike, forecast: ArrayLike, persistence: ArrayLike | None = None) -> dict[str, float]:
    """`rmse`, `mae`, `mse`, `mape` and `r2`, and `skill` if `persistence` is given, all on the same points."""
    actual, predicted, *reference = _select_finite(measured, forecast, *([] if persistence is None else [persistence]))
    result = {score.__name__: score(actual, predicted) for score in (rmse, mae, mse, mape, r2)}
    return result | {"skill": skill(actual, predicted, reference[0])} if reference else result


def _select_finite(*arrays: ArrayLike) -> Array:
    # Stacking refuses unequal shapes, which would otherwise broadcast into a wrong score.
    stacked = np.stack([np.asarray(array, dtype=float) for array in arrays]).reshape(len(arrays), -1)
    finite: Array = stacked.compress(np.isfinite(stacked).all(axis=0), axis=1)
    return finite


def _compute_mean(values: Array) -> float:
    return float(values.mean()) if values.size else math.nan
