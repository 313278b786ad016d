"""The papers' steps for cleaning a log and selecting inputs. None of them modifies its argument.

`interpolate`, `fill_from_like_days` and `replace_outliers` read later rows, so use them on training rows only.
`Kalman.filter` is causal, and may run over any rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.errors import InputError

CORRELATION_STRENGTHS = frozendict({"very weak": 0.0, "weak": 0.2, "medium": 0.4, "strong": 0.6, "very strong": 0.8})
"""The minimum |r| of each strength."""
MAX_VARIANCE_RATIO = 1000
"""The largest ratio of the second differences' mean square to the slope's variance. It keeps the latter above 0."""
DIFFUSE_PRIOR_VARIANCE = 1e9


def interpolate(log: pd.DataFrame, longest: int | None = None) -> pd.DataFrame:
    """Fill gaps linearly, except those of more than `longest` rows and those at either end."""
    interpolated = log.interpolate(limit_area="inside")
    if longest is None:
        return interpolated
    row_indices = pd.DataFrame(np.where(log.isna(), np.nan, np.arange(len(log))[:, None]), log.index, log.columns)
    return log.mask(row_indices.bfill() - row_indices.ffill() <= longest + 1, interpolated)


def fill_from_like_days(log: pd.DataFrame, like: Sequence[str] | None = None, reach: int = 60) -> pd.DataFrame:
    """Fill each gap from the same time of day on the most similar of the previous `reach` days that has a reading.

    Days are compared on the standardised columns `like`, by default the outdoor ones. Days that cannot be compared
    rank last, the most recent first.
    """
    like = [name for name in log.columns if str(name).startswith("out_")] if like is None else list(like)
    times = pd.DatetimeIndex(log.index).tz_localize(None)
    day_indices, days = pd.factorize(times.normalize())
    time_indices, times_of_day = pd.factorize(times - times.normalize())

    def reshape_by_day(frame: pd.DataFrame) -> Array:
        values = np.full((len(days), len(times_of_day), frame.shape[1]), np.nan)
        values[day_indices, time_indices] = frame.to_numpy(float)
        return values

    measured, weather = reshape_by_day(log), reshape_by_day(log[like] / log[like].std())
    filled = measured.copy()
    for day in np.unique(day_indices[log.isna().any(axis=1)]).tolist():
        earlier_days = np.arange(day - 1, max(day - reach, 0) - 1, -1)
        distances = np.ma.masked_invalid((weather[earlier_days] - weather[day]) ** 2).mean(axis=(1, 2))
        for source_day in earlier_days[np.argsort(np.ma.filled(distances, np.inf), kind="stable")]:
            np.copyto(filled[day], measured[source_day], where=np.isnan(filled[day]))
    return log.mask(log.isna(), pd.DataFrame(filled[day_indices, time_indices], log.index, log.columns))


def replace_outliers(log: pd.DataFrame, deviations: float = 3.0) -> pd.DataFrame:
    """Replace each single-row spike by the mean of its two neighbours.

    A spike differs from both, in the same direction, by more than `deviations` standard deviations of the column's
    first differences. A hot afternoon or a step to a new level is not a spike.
    """
    previous, following = log.shift(1), log.shift(-1)
    threshold = deviations * log.diff().std()
    rise, fall = log - previous, log - following
    is_spike = (rise * fall > 0) & (rise.abs() > threshold) & (fall.abs() > threshold)
    return log.mask(is_spike, (previous + following) / 2)


@dataclass(frozen=True)
class Kalman:
    """A forward Kalman filter for each column: a level with a random-walk slope, measured with white noise.

    Tracking the slope keeps the filter from lagging behind the morning's rise.
    """

    noise: dict[str, float]
    """For each column, the ratio of the measurement variance to the variance of the slope's change in one step."""

    @classmethod
    def fit(cls, training: pd.DataFrame) -> Self:
        """Estimate the noise ratios from the second differences d.

        With slope variance q and measurement variance r, `E[d²] = q + 6r` and `E[d(t) d(t-1)] = -4r`.
        """
        differences = training.diff().diff()
        measurement_variance = (-(differences * differences.shift()).mean() / 4).clip(lower=0)
        mean_square = (differences**2).mean()
        slope_variance = np.maximum(mean_square - 6 * measurement_variance, mean_square / MAX_VARIANCE_RATIO)
        ratios = (measurement_variance / slope_variance).fillna(0)
        return cls({str(name): float(ratio) for name, ratio in ratios.items()})

    def filter(self, log: pd.DataFrame) -> pd.DataFrame:
        """Estimate each reading from it and the earlier ones. Gaps, and columns without noise, are unchanged."""
        noise_ratios = {name: ratio for name, ratio in self.noise.items() if ratio and name in log}
        return log.assign(**{name: _filter_column(log[name].tolist(), ratio) for name, ratio in noise_ratios.items()})


def _filter_column(readings: list[float], noise_ratio: float) -> Array:
    """Run the two-state filter on scalars, which is much faster than with 2-by-2 arrays."""
    estimates = np.full(len(readings), np.nan)
    level = slope = covariance = 0.0
    level_variance = slope_variance = DIFFUSE_PRIOR_VARIANCE * (1 + noise_ratio)
    for index, reading in enumerate(readings):
        level += slope
        level_variance += 2 * covariance + slope_variance
        covariance += slope_variance
        slope_variance += 1
        if math.isfinite(reading):
            innovation, innovation_variance = reading - level, level_variance + noise_ratio
            level += level_variance / innovation_variance * innovation
            slope += covariance / innovation_variance * innovation
            slope_variance -= covariance**2 / innovation_variance
            covariance *= noise_ratio / innovation_variance
            level_variance *= noise_ratio / innovation_variance
            estimates[index] = level
    return estimates


def rank_inputs(training: pd.DataFrame, target: str, at_least: str = "very weak") -> pd.DataFrame:
    """Return each other column's Pearson `r` with `target` and its `strength`, the strongest first.

    Columns weaker than the strength `at_least` are omitted. A constant column counts as r = 0.
    """
    strengths = list(CORRELATION_STRENGTHS)
    if at_least not in strengths:
        raise InputError("published.unknown_strength", name=repr(at_least), choices=strengths)
    correlations = training.corr(numeric_only=True)
    if target not in correlations:
        raise InputError("published.nonnumeric_target", target=repr(target))
    r = correlations[target].drop(target).fillna(0).sort_values(key=abs, ascending=False, kind="stable")
    strength_indices = np.searchsorted(list(CORRELATION_STRENGTHS.values()), r.abs(), side="right") - 1
    ranking = pd.DataFrame({"r": r, "strength": np.array(strengths)[strength_indices]})
    return ranking[r.abs() >= CORRELATION_STRENGTHS[at_least]]
