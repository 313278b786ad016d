"""How a house was run: its logged settings, and set-points inferred from its climate where the log has none."""

import numpy as np

from cloche.arrays import Array
from cloche.models.physics.levers import Levers, is_lever, is_override
from cloche.models.physics.outdoors import Outdoors
from cloche.models.physics.parameters import PRIOR_MEDIANS
from cloche.models.physics.record import (
    STEPS_PER_DAY,
    Record,
    compute_mean,
    compute_recent_day,
    fill_gaps,
    interpolate_rows,
    split_days,
)

MIN_ACTIVE_HEATING = 6.0
"""W/m². An idle pipe often reads a degree or two above the air."""
MIN_ACTIVE_OPENING = 0.2
"""Smaller openings usually serve to dry the air, not to cool it."""
UNHEATED_SETPOINT = -70.0
"""°C. A heater that never ran may not exist, so no forecast relies on it."""
IDLE_VENT_MARGIN = 3.0
"""K from the highest temperature to the set-point of logged vents that never opened."""
MAX_HELD_VARIATION = 0.45
"""In a heated house, the daily lows vary by less than this share of the outdoor ones."""
MIN_HELD_LIFT, MIN_HELD_DAYS = 2.0, 3
"""Its lows are also this many K above the outdoor ones, over at least this many days."""
LATE_NIGHT_STEPS, MAX_HELD_COOLING = (10, 2), 0.6
"""Between these steps before the outdoor low it cools by fewer K. A storage wall steadies the lows too, but not so."""
PLATEAU_WIDTH = 1.0  # K above the day's low
RH_LIMIT_QUANTILE = 0.9
MIN_DOSED_CO2 = 480  # ppm, by daylight
MIN_DAYLIGHT = 20  # W/m²


def complete_settings(record: Record, outdoors: Outdoors, levers: Levers) -> Record:
    """Return the set-points and timetabled positions at every step of `record`, which must have `air_temp`."""
    settings = {name: fill_gaps(record[name]) for name in record if is_lever(name) and not is_override(name)}
    # A thermostat cycles around its set-point.
    temp = _smooth_steps(record["air_temp"])
    if "setpoint_heat" not in settings:
        is_heated = (
            _smooth_steps(record["heating"]) > MIN_ACTIVE_HEATING
            if "heating" in record
            else _detect_holding(temp, outdoors)
        )
        held_temp = np.where(is_heated, temp, np.nan)
        is_unheated = np.isnan(held_temp).all()
        settings["setpoint_heat"] = (
            np.full_like(temp, UNHEATED_SETPOINT) if is_unheated else _extend_setpoint(held_temp, temp)
        )
    if "setpoint_vent" not in settings:
        settings["setpoint_vent"] = _infer_vent_setpoint(temp, levers.compute_opening(record))
    if "air_rh" in record and not settings.keys() & {"setpoint_rh", "setpoint_deficit"}:
        settings["setpoint_rh"] = np.full_like(temp, np.nanquantile(record["air_rh"], RH_LIMIT_QUANTILE))
    if "co2" in record and "setpoint_co2" not in settings:
        lit_co2 = np.where(outdoors.radiation > MIN_DAYLIGHT, fill_gaps(record["co2"]), 0)
        if lit_co2.any() and np.median(lit_co2[lit_co2 > 0]) > MIN_DOSED_CO2:
            settings["setpoint_co2"] = lit_co2
    return settings


def build_baseline(record: Record, settings: Record, day_count: int = 1) -> Record:
    """Return the `day_count` days after `record` under its recent `settings`."""
    return {name: np.tile(compute_recent_day(record.get(name, values)), day_count) for name, values in settings.items()}


def _smooth_steps(values: Array) -> Array:
    smoothed = np.convolve(np.pad(fill_gaps(values), 1, "edge"), [0.25, 0.5, 0.25], "valid")
    return np.where(np.isnan(values), np.nan, smoothed)


def _detect_holding(temp: Array, outdoors: Outdoors) -> Array:
    """Flag the steps near each day's low, if those lows are as steady as only heating makes them."""
    is_complete = np.isfinite(split_days(temp)).mean(axis=1) > 0.8
    lows, outdoor_lows = np.fmin.reduce(split_days(temp), axis=1), split_days(outdoors.out_temp).min(axis=1)
    mean_day = compute_mean(split_days(temp))
    early, late = mean_day[split_days(outdoors.out_temp).mean(axis=0).argmin() - np.array(LATE_NIGHT_STEPS)]
    is_held = (
        is_complete.sum() >= MIN_HELD_DAYS
        and lows[is_complete].std() < MAX_HELD_VARIATION * outdoor_lows[is_complete].std()
        and (lows - outdoor_lows)[is_complete].mean() > MIN_HELD_LIFT
        and early - late < MAX_HELD_COOLING
    )
    return np.asarray(is_held & (temp < lows.repeat(STEPS_PER_DAY) + PLATEAU_WIDTH))


def _infer_vent_setpoint(temp: Array, opening: Array | None) -> Array:
    band = PRIOR_MEDIANS["vent_band"]
    if opening is None:
        return np.full_like(temp, np.nanmedian(np.fmax.reduce(split_days(temp), axis=1)) - band)
    active_values = np.where(opening > MIN_ACTIVE_OPENING, temp - band * opening, np.nan)
    if np.isnan(active_values).all():
        return np.full_like(temp, np.nanmax(temp) + IDLE_VENT_MARGIN)
    return -_extend_setpoint(-active_values, -temp)


def _extend_setpoint(active_values: Array, temp: Array) -> Array:
    """Fill the steps at which a heating set-point did not act, which are NaN in `active_values`.

    Each takes the value of the last day on which it acted at that time of day, or else of the nearest times of day.
    It was at most `temp`, or it would have acted. For a venting set-point, negate both arguments and the result.
    """
    days = split_days(active_values)
    is_active, slots = np.isfinite(days), np.arange(STEPS_PER_DAY)
    last_active_days = np.maximum.accumulate(np.where(is_active, np.arange(len(days))[:, None], 0))
    days = days[np.maximum(last_active_days, is_active.argmax(axis=0)), slots]
    has_value = is_active.any(axis=0)
    knots = np.concatenate([slots[has_value] + offset for offset in (-STEPS_PER_DAY, 0, STEPS_PER_DAY)])
    filled = interpolate_rows(np.tile(days.T[has_value], (3, 1)), knots, slots).T.ravel()
    return np.where(np.isnan(active_values), np.fmin(filled, temp), filled)
