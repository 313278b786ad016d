"""The fitted parameters and their prior.

A parameter is held as a score that a logistic curve maps into its range. Scores are standard normal under the prior,
whose median is a typical greenhouse.
"""

from dataclasses import dataclass, fields
from typing import Annotated

import numpy as np

from cloche.arrays import Array
from cloche.climate.greenhouse.house import House, Range, get_ranges
from cloche.climate.greenhouse.series import PerHouse

MILD_TEMP = 15  # °C


@dataclass(frozen=True)
class Offsets:
    """How the settings in a log or a plan relate to those that the simulated controller acts on."""

    heating_offset: Annotated[PerHouse, Range(-2, 2, "K")]
    vent_offset: Annotated[PerHouse, Range(-6, 6, "K")]
    wind_side_weight: Annotated[PerHouse, Range(0, 0.6)]
    """The weight of `setpoint_vent_wind` against `setpoint_vent`."""
    rh_offset: Annotated[PerHouse, Range(-25, 25, "%")]
    deficit_offset: Annotated[PerHouse, Range(-4, 4, "g/m³")]
    pipe_offset: Annotated[PerHouse, Range(-15, 15, "K")]
    co2_offset: Annotated[PerHouse, Range(-200, 200, "ppm")]
    min_vent_ratio: Annotated[PerHouse, Range(0.1, 1.5)]
    """The mean opening of all vents, relative to `setpoint_vent_min`, which usually acts on the lee side alone."""
    resting_opening: Annotated[PerHouse, Range(0.002, 0.7)]
    """How far vents that the log lacks stay open at their least. Only the prior tells this from leakage."""
    dead_band: Annotated[PerHouse, Range(-4, 4, "K")]
    """The controller keeps the venting set-point at least this far above the heating set-point."""
    band_per_degree: Annotated[PerHouse, Range(0, 0.6, "1/K")]
    """How much the vents' band widens for each degree that the outdoor air is below `MILD_TEMP`."""
    lamp_increase: Annotated[PerHouse, Range(-2, 2, "K")]
    """Like `solar_increase`, with the lamps on."""
    solar_increase: Annotated[PerHouse, Range(0, 8, "K")]
    """What 1000 W/m² of sun adds to the temperature set-points, or to a probe's reading."""


PRIOR_MEDIANS = frozendict(
    transmission=0.62,
    cover_conductance=6.5,
    cover_wind_sensitivity=0.05,
    sky_depression=3.0,
    air_capacity=30e3,
    ground_capacity=400e3,
    ground_conductance=5.0,
    ground_absorption=0.2,
    leakage_rate=0.6,
    ventilation_rate=25.0,
    airflow_wind_sensitivity=0.14,
    pad_efficiency=0.6,
    screen_saving=0.4,
    shade_saving=0.25,
    screen_shading=0.35,
    shade_shading=0.65,
    screen_vent_reduction=0.45,
    shade_vent_reduction=0.3,
    screen_condensation_reduction=0.5,
    shade_condensation_reduction=0.4,
    screen_gap_exponent=1.8,
    lamp_power=60.0,
    lamp_light_ratio=1.0,
    canopy=0.7,
    dark_leaf_conductance=0.0017,
    light_leaf_conductance=0.008,
    stomatal_deficit_sensitivity=0.8,
    max_latent_in_dark=20.0,
    condensation_conductance=0.0022,
    cover_indoor_weight=0.4,
    moisture_buffer=2.5,
    photosynthesis=2500.0,
    respiration=40.0,
    outdoor_co2=420.0,
    co2_airflow_ratio=1.0,
    heating_capacity=160.0,
    heating_time_constant_h=0.2,
    heating_gain=250.0,
    pipe_conductance=2.5,
    vent_band=4.0,
    dehumidifying_gain=0.012,
    max_dehumidifying_opening=0.15,
    co2_capacity=1500.0,
    co2_gain=10.0,
    co2_vent_cutback=0.4,
    heating_offset=0.2,
    vent_offset=0.0,
    wind_side_weight=0.2,
    rh_offset=0.0,
    deficit_offset=0.0,
    pipe_offset=0.0,
    co2_offset=0.0,
    min_vent_ratio=0.3,
    resting_opening=0.025,
    solar_increase=1.0,
    dead_band=0.5,
    band_per_degree=0.1,
    lamp_increase=0.0,
)
NAMES = tuple(PRIOR_MEDIANS)
RANGES = frozendict(get_ranges(House) | get_ranges(Offsets))
FIXED = frozendict(heating_integral_gain=0.0, vent_time_constant_h=0.01, vent_stages=1e6)
"""Without integral action, lag or stages, the fitted controller cannot overshoot, so effects keep their signs."""

_LOW, _HIGH = np.array([RANGES[name][:2] for name in NAMES]).T
_IS_LOGARITHMIC = _LOW > 0


def _to_axis(values: Array) -> Array:
    return np.where(_IS_LOGARITHMIC, np.log(np.maximum(values, 1e-12)), values)


_START, _SPAN = _to_axis(_LOW), _to_axis(_HIGH) - _to_axis(_LOW)
_MEDIAN_LOGITS = -np.log(_SPAN / (_to_axis(np.array(list(PRIOR_MEDIANS.values()))) - _START) - 1)


def convert_scores(scores: Array) -> Array:
    """Return the values, in their units, of `scores` (..., parameter)."""
    positions = _START + _SPAN / (1 + np.exp(-(scores + _MEDIAN_LOGITS).clip(-30, 30)))
    return np.asarray(np.where(_IS_LOGARITHMIC, np.exp(positions * _IS_LOGARITHMIC), positions))


def build_parameters(values: Array) -> tuple[House, Offsets]:
    """Return the parameters of a batch, whose `values` are (parameter, member)."""
    by_name = dict(zip(NAMES, values, strict=True))
    offsets = Offsets(**{field.name: by_name.pop(field.name) for field in fields(Offsets)})
    # NumPy combines two arrays faster than an array and a number.
    constants = {name: np.full_like(values[0], value) for name, value in {**FIXED, "height": House.height}.items()}
    return House(**by_name, **constants), offsets
