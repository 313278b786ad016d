"""Virtual sensors: estimating one column from the other columns of the same row, as when a probe has failed."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from cloche.durations import DAY
from cloche.errors import InputError
from cloche.files import write_atomically
from cloche.frames import get_numeric_columns, get_times, get_valid_readings, sort_by_time
from cloche.logs import add_former_names
from cloche.messages import Message, Option
from cloche.models.diagnostics.frozen import mask_frozen
from cloche.models.forecast import DERIVED_FORMULAS
from cloche.models.published.bp import BpRegression, PsoBpRegression
from cloche.models.published.elm import ElmRegression, FourierElmRegression
from cloche.models.published.rbf import RbfRegression, WoaRbfRegression
from cloche.models.published.regression import ColumnEstimator, Regression
from cloche.models.serialization.container import read_file
from cloche.models.serialization.sensor_file import (
    TIME_OF_DAY_INPUTS,
    HeldOutScores,
    SensorState,
    decode_sensor,
    encode_sensor,
)
from cloche.models.settings import build_settings
from cloche.quantities import get_quantity

SENSOR_METHODS: dict[str, type[Regression]] = {
    "woa-rbf": WoaRbfRegression,
    "fourier-elm": FourierElmRegression,
    "pso-bp": PsoBpRegression,
    "rbf": RbfRegression,
    "elm": ElmRegression,
    "bp": BpRegression,
}
HELD_OUT_FRACTION = 0.2
MIN_ROWS = 50
MAX_ROWS = 20_000
MIN_INPUT_COVERAGE = 0.8
"""The fraction of rows in which a default input must have readings."""
IGNORED_OUTAGE_READINGS = 5
"""This few readings during the target's past outages do not show which columns keep working without it."""
BASELINE_PERIOD = 7 * DAY


@dataclass(frozen=True, eq=False)
class VirtualSensor(SensorState):
    """The result of `cloche.virtual_sensor`."""

    def estimate(self, log: pd.DataFrame) -> pd.Series:
        """Estimate the target for each row of `log`, which need not contain it. A row that lacks an input gives NaN."""
        readings = _select_valid_readings(add_former_names(sort_by_time(log, "log"), self.reading))
        _require_columns(readings, self.inputs)
        return _estimate_target(self.estimator, _add_time_of_day(readings))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sensor as one file. An interrupted save leaves any earlier file intact."""
        write_atomically(path, encode_sensor(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Load a sensor that `save` wrote. Loading runs no code from the file."""
        return decode_sensor(cls, read_file(path), str(path), SENSOR_METHODS)


def virtual_sensor(
    log: pd.DataFrame,
    target: str,
    inputs: str | Sequence[str] | None = None,
    model: str = "fourier-elm",
    seed: int = 0,
    **settings: Any,
) -> VirtualSensor:
    """Train a sensor to estimate `target` from `inputs` and the time of day, on the rows of `log` that have them all.

    `inputs` defaults to the columns with readings both where the target has them and where it is missing. Further
    keywords are the model's settings. A target that seems frozen at the end of the log counts as missing there.
    """
    if model not in SENSOR_METHODS:
        raise InputError("models.unknown_sensor_model", name=model, choices=list(SENSOR_METHODS))
    if seed < 0:
        raise InputError("models.negative_seed", option=Option("seed"), value=seed)
    regression = build_settings(model, {model: SENSOR_METHODS[model]}, settings)[model]
    readings = _select_valid_readings(log)
    _require_columns(readings, [target])
    readings[target] = mask_frozen(readings[target])
    if inputs is None:
        inputs = _select_default_inputs(readings, target)
    inputs = [inputs] if isinstance(inputs, str) else list(dict.fromkeys(inputs))
    _require_columns(readings, inputs)
    if not inputs or target in inputs:
        raise InputError("models.no_sensor_inputs", target=target, columns=list(readings.columns))
    rows = _add_time_of_day(readings[[*inputs, target]].dropna())
    if len(rows) < MIN_ROWS:
        raise InputError(
            "models.too_few_sensor_rows", row_count=len(rows), target=target, inputs=inputs, min_rows=MIN_ROWS
        )
    estimator_inputs = [*inputs, *TIME_OF_DAY_INPUTS]

    def fit_estimator(training_rows: pd.DataFrame) -> ColumnEstimator:
        stride = math.ceil(len(training_rows) / MAX_ROWS)
        return ColumnEstimator.fit(regression, training_rows.iloc[::stride], target, estimator_inputs, seed)

    split_row = round((1 - HELD_OUT_FRACTION) * len(rows))
    training_rows, test_rows = rows.iloc[:split_row], rows.iloc[split_row:]
    record = _score_estimator(fit_estimator(training_rows), training_rows[target], test_rows)
    attrs = {str(key): value for key, value in log.attrs.items()}
    return VirtualSensor(model, target, tuple(inputs), record, attrs, fit_estimator(rows))


def _select_valid_readings(log: pd.DataFrame) -> pd.DataFrame:
    log = sort_by_time(log, "log")
    return pd.DataFrame({name: get_valid_readings(log, name) for name in get_numeric_columns(log)}, log.index)


def _require_columns(readings: pd.DataFrame, columns: Sequence[str]) -> None:
    if missing := [name for name in columns if name not in readings or not readings[name].count()]:
        available = list(readings.columns[readings.count() > 0]) or Message("models.no_columns")
        raise InputError("models.columns_without_readings", columns=missing, available=available)


def _select_default_inputs(readings: pd.DataFrame, target: str) -> list[str]:
    """Exclude columns that are derived from `target` or fail with it: they score well and are absent when needed."""
    candidates = readings.drop(columns=[target, *DERIVED_FORMULAS], errors="ignore")
    has_target, observed = readings[target].notna(), candidates.notna()
    is_informative = (observed[has_target].mean() >= MIN_INPUT_COVERAGE) & (candidates[has_target].nunique() > 1)
    outage_counts = observed.loc[~has_target, is_informative].sum()
    is_failing_now = not has_target.iloc[-1] and observed.iloc[-1].any()
    min_count = MIN_INPUT_COVERAGE * (outage_counts.max() - (0 if is_failing_now else IGNORED_OUTAGE_READINGS))
    return [str(name) for name in outage_counts.index[outage_counts >= min_count]]


def _add_time_of_day(readings: pd.DataFrame) -> pd.DataFrame:
    times = get_times(readings).tz_localize(None)
    angle = 2 * np.pi * ((times - times.normalize()) / DAY).to_numpy()
    return readings.assign(**dict(zip(TIME_OF_DAY_INPUTS, (np.sin(angle), np.cos(angle)), strict=True)))


def _estimate_target(estimator: ColumnEstimator, rows: pd.DataFrame) -> pd.Series:
    estimates = estimator.estimate(rows)
    return pd.Series(get_quantity(estimator.target).clip(estimates.to_numpy()), estimates.index, name=estimates.name)


def _score_estimator(
    estimator: ColumnEstimator, training_target: pd.Series, test_rows: pd.DataFrame
) -> HeldOutScores[pd.Timestamp]:
    measured = test_rows[estimator.target]
    errors = _estimate_target(estimator, test_rows) - measured
    recent = training_target[training_target.index > training_target.index[-1] - BASELINE_PERIOD]
    hourly_means = recent.groupby(pd.DatetimeIndex(recent.index).hour).mean()
    baseline = hourly_means.reindex(get_times(test_rows).hour).fillna(recent.mean())
    return {
        "mae": float(errors.abs().mean()),
        "rmse": float((errors**2).mean() ** 0.5),
        "usual_mae": float((measured - baseline.to_numpy()).abs().mean()),
        "rows": len(test_rows),
        "first": test_rows.index[0],
        "last": test_rows.index[-1],
    }
