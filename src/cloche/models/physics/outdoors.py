"""The weather that drives the physical model, with estimates for what a site does not measure."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from cloche.arrays import Array
from cloche.climate.air import saturation_pressure
from cloche.climate.greenhouse.forcing import REFERENCE_WIND_SPEED
from cloche.models.physics.coming_weather import WEATHER_COLUMNS
from cloche.models.physics.record import STEPS_PER_DAY, Record, fill_gaps, split_days
from cloche.quantities import DAYLIGHT_FACTORS

CLOUD_COVER = 0.5
DEW_POINT_DEPRESSION = 1.0  # K below the day's lowest temperature
NOON_RADIATION_PER_RANGE = 60  # W/m² for each K of the day's temperature range
WARMEST_HOUR_DELAY = 2 / 24  # days after solar noon


class Outdoors(NamedTuple):
    out_temp: Array
    out_vapour_kpa: Array
    radiation: Array
    wind_speed: Array
    cloud_cover: Array


def build_outdoors(record: Record) -> Outdoors:
    """Return the weather of `record`, which must have `out_temp`, without gaps."""
    columns = {name: fill_gaps(record[name]) for name in WEATHER_COLUMNS if name in record}
    temp = columns["out_temp"]
    surrounding_day = sliding_window_view(np.pad(temp, STEPS_PER_DAY // 2, "reflect"), STEPS_PER_DAY + 1)
    low, high = surrounding_day.min(axis=1), surrounding_day.max(axis=1)
    if "out_rh" in columns:
        vapour_kpa = saturation_pressure(temp) * columns["out_rh"].clip(1, 100) / 100
    else:
        vapour_kpa = saturation_pressure(low - DEW_POINT_DEPRESSION)
    radiation = columns["out_radiation"] if "out_radiation" in columns else _estimate_radiation(temp, high - low)
    wind_speed = columns.get("out_wind", np.full_like(temp, REFERENCE_WIND_SPEED))
    return Outdoors(temp, vapour_kpa, radiation.clip(0), wind_speed.clip(0), np.full_like(temp, CLOUD_COVER))


def forecast_outdoors(record: Record, expected: Record) -> Outdoors:
    """Return the days after `record`, in which its weather columns are those of `expected`."""
    extended = build_outdoors({name: np.r_[record[name], values] for name, values in expected.items()})
    return Outdoors._make(values[len(record["out_temp"]) :] for values in extended)


def get_latest_readings(history: pd.DataFrame) -> dict[str, float]:
    """Return the readings in the last row of `history`, with any daylight column as `out_radiation`."""
    last_row = zip(history.columns, history.to_numpy()[-1].tolist(), strict=True)
    readings = {name: value for name, value in last_row if np.isfinite(value)}
    daylight = [value / DAYLIGHT_FACTORS[name] for name, value in readings.items() if name in DAYLIGHT_FACTORS]
    return readings | {"out_radiation": daylight[0]} if daylight else readings


def _estimate_radiation(temp: Array, daily_range: Array) -> Array:
    """Return half a cosine a day, timed by the temperature's daily cycle. Clear days have the widest ranges."""
    angles = 2 * np.pi * np.arange(STEPS_PER_DAY) / STEPS_PER_DAY
    noon_angle = np.angle(split_days(temp).mean(axis=0) @ np.exp(1j * angles)) - 2 * np.pi * WARMEST_HOUR_DELAY
    return np.asarray(NOON_RADIATION_PER_RANGE * daily_range * np.resize(np.cos(angles - noon_angle), len(temp)))
