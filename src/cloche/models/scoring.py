"""The scorer: forecast errors against measured readings, beside persistence.

Training, backtests and the service's track record all use it. It returns sums, which can be stored and added up.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import HOUR

LEAD_BAND_HOURS = (1, 6, 24, 48, 96, 168)
"""The upper ends of the bands of lead times that are scored separately."""


class ErrorSums(NamedTuple):
    """Sums over the scored points. The means are NaN where `point_count` is 0."""

    point_count: Array
    absolute_error: Array
    squared_error: Array
    persistence_error: Array
    """The absolute error of repeating the last reading."""
    covered_count: Array
    """The number of readings within their interval, ends included."""

    @property
    def mae(self) -> Array:
        return _divide(self.absolute_error, self.point_count)

    @property
    def rmse(self) -> Array:
        return np.sqrt(_divide(self.squared_error, self.point_count))

    @property
    def persistence_mae(self) -> Array:
        return _divide(self.persistence_error, self.point_count)

    @property
    def skill(self) -> Array:
        """The share of persistence's error that the forecast removes. NaN where persistence has no error."""
        return 1 - _divide(self.absolute_error, self.persistence_error)

    @property
    def coverage(self) -> Array:
        return _divide(self.covered_count, self.point_count)


def sum_errors(
    measured: Array,
    center: Array,
    persistence: Array,
    interval: tuple[Array, Array] | None = None,
    axis: int | tuple[int, ...] | None = None,
) -> ErrorSums:
    """Sum along `axis` the errors at the points where `measured`, `center` and `persistence` are all finite.

    The arrays broadcast against each other. `interval` holds the lower and upper bounds; without it, coverage is 0.
    """
    errors, persistence_errors = np.broadcast_arrays(np.abs(center - measured), np.abs(persistence - measured))
    scored = np.isfinite(errors) & np.isfinite(persistence_errors)
    covered = scored & (interval is not None and (interval[0] <= measured) & (measured <= interval[1]))
    terms = (scored, errors, errors**2, persistence_errors, covered)
    return ErrorSums(*(np.asarray(np.sum(term, axis=axis, where=scored)) for term in terms))


def split_leads(
    step: pd.Timedelta, step_count: int, band_hours: Sequence[int] = LEAD_BAND_HOURS
) -> Iterator[tuple[int, slice]]:
    """Yield the upper end in hours and the steps of each band that holds some of `step_count` leads."""
    first_index = 0
    for end_h in band_hours:
        stop_index = step_count if end_h == band_hours[-1] else min(end_h * HOUR // step, step_count)
        if stop_index > first_index:
            yield end_h, slice(first_index, stop_index)
            first_index = stop_index


def _divide(numerator: Array, denominator: Array) -> Array:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
