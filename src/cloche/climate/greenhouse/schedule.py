"""The simulated grower: set-points and timetables, which are revised at random times."""

from dataclasses import dataclass

import numpy as np

from cloche.climate.greenhouse.series import STEP_H, PerHouse, Series, apply_low_pass
from cloche.climate.greenhouse.weather import Weather

LAMPS_OFF_RADIATION = 350
DARK_RADIATION = 20
"""Like `LAMPS_OFF_RADIATION`, in W/m² outdoors."""
MIN_DEAD_BAND = 0.5
"""°C from the heating set-point to the venting set-point."""
DOOR_PROBABILITY = 0.01
"""The probability that a door or vent is opened by hand in a daylight step."""
DOOR_AIR_CHANGES = 6


@dataclass(frozen=True)
class Strategy:
    """How a grower runs the house. A period is a pair of its starting hour and its length in hours."""

    night_temp: PerHouse = 8.0
    day_increase: PerHouse = 5.0
    """°C added to the heating set-point by day."""
    dead_band: PerHouse = 11.0
    """°C from the heating set-point to the venting set-point."""
    day_period: tuple[PerHouse, PerHouse] = (7.0, 11.0)
    follows_sun: PerHouse = True
    """Whether the day setting follows daylight in place of `day_period`."""
    ramp_h: PerHouse = 0.7
    dip: PerHouse = 0.0
    """°C added to the set-points during `dip_period`."""
    dip_period: tuple[PerHouse, PerHouse] = (18.0, 2.0)
    max_rh: PerHouse = 90.0
    min_rh: PerHouse = 0.0
    co2_target: PerHouse = 700.0
    co2_night_share: PerHouse = 0.0
    """The share of `co2_target` that is maintained in the dark."""
    lamp_period: tuple[PerHouse, PerHouse] = (0.0, 0.0)
    screen_below: PerHouse = 10.0
    """The outdoor temperature below which the thermal screen closes at night."""
    shade_above: PerHouse = 750.0
    """The radiation, in W/m², above which the shade screen closes."""
    revisions_per_day: PerHouse = 0.05
    revision_scale: PerHouse = 1.0


@dataclass(frozen=True)
class Schedule:
    """The set-points, and the equipment that runs on a timetable, at each step."""

    heating_temp: Series
    vent_temp: Series
    max_rh: Series
    min_rh: PerHouse
    co2: Series
    lamps: Series
    screen: Series
    shade: Series
    manual_air_changes: Series
    """Per hour, from doors and vents that are opened by hand."""


def simulate_schedule(strategy: Strategy, weather: Weather, rng: np.random.Generator) -> Schedule:
    shape = weather.temp.shape
    steps, houses = np.indices(shape)

    def sample_revisions(deviation: float) -> Series:
        """Sample a piecewise constant offset, with a standard `deviation` in its setting's unit."""
        is_revised = rng.random(shape) < strategy.revisions_per_day * STEP_H / 24
        offsets = deviation * strategy.revision_scale * rng.standard_normal(shape)
        return np.asarray(offsets[np.maximum.accumulate(steps * is_revised), houses])

    def sample_period(start_h: PerHouse, length_h: PerHouse) -> Series:
        elapsed_h = (weather.hour_of_day - start_h - sample_revisions(0.6)) % 24
        return np.asarray(elapsed_h < length_h * (1 + sample_revisions(0.06)), float)

    is_day = np.where(
        strategy.follows_sun, weather.sun_height > sample_revisions(0.06), sample_period(*strategy.day_period)
    )
    lamps = sample_period(*strategy.lamp_period) * (apply_low_pass(weather.radiation, 0.4) < LAMPS_OFF_RADIATION)
    day_offset = (strategy.day_increase + sample_revisions(0.8)) * is_day
    offset = day_offset + (strategy.dip + sample_revisions(0.3)) * sample_period(*strategy.dip_period)
    heating_temp = apply_low_pass(strategy.night_temp + sample_revisions(1.0) + offset, strategy.ramp_h)
    air_changes = rng.exponential(DOOR_AIR_CHANGES, shape) * (weather.sun_height > 0)
    air_changes *= rng.random(shape) < DOOR_PROBABILITY * strategy.revision_scale
    co2_share = np.maximum(np.maximum(is_day, lamps), strategy.co2_night_share)
    vent_temp = heating_temp + np.maximum(strategy.dead_band + sample_revisions(0.8), MIN_DEAD_BAND)
    max_rh = strategy.max_rh + sample_revisions(2.5)
    co2 = strategy.co2_target * np.exp(sample_revisions(0.12)) * co2_share
    is_cold_night = (weather.radiation < DARK_RADIATION) & (weather.temp < strategy.screen_below + sample_revisions(2))
    is_bright = apply_low_pass(weather.radiation, 0.3) > strategy.shade_above
    return Schedule(
        heating_temp=heating_temp,
        vent_temp=vent_temp,
        max_rh=max_rh,
        min_rh=strategy.min_rh,
        co2=co2,
        lamps=lamps,
        screen=apply_low_pass(is_cold_night.astype(float), 0.2),
        shade=apply_low_pass(is_bright.astype(float), 0.15),
        manual_air_changes=apply_low_pass(air_changes, 0.4),
    )
