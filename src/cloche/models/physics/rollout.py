"""Running the balance and the controller through a batch of periods, each with its own inputs and parameters."""

from typing import NamedTuple

import numpy as np

from cloche.arrays import Array
from cloche.climate.air import saturation_pressure
from cloche.climate.greenhouse.balance import Climate, Equipment, predict_responses, step_balance
from cloche.climate.greenhouse.controller import Setpoints, step_controller
from cloche.climate.greenhouse.forcing import Conditions, Forcing, compute_forcing
from cloche.climate.greenhouse.house import House
from cloche.models.physics.parameters import MILD_TEMP, Offsets, build_parameters, convert_scores
from cloche.models.physics.record import STEP_S

OUTPUTS = ("air_temp", "air_rh", "co2", "heating", "vent")
HEATING = OUTPUTS.index("heating")


class Inputs(NamedTuple):
    """What drives the house in each step. Positions run from 0 to 1."""

    out_temp: Array
    out_vapour_kpa: Array
    radiation: Array
    wind_speed: Array
    cloud_cover: Array
    screen: Array
    shade: Array
    lamps: Array
    pad: Array
    setpoint_heat: Array
    setpoint_vent: Array
    setpoint_vent_wind: Array
    setpoint_vent_min: Array
    setpoint_pipe_min: Array
    setpoint_co2: Array
    setpoint_deficit: Array
    setpoint_rh: Array
    fixed_vent: Array
    """The part of the mean opening that is set by hand."""
    controlled_vent: Array
    """The share of the vents that the controller moves."""
    unlogged_vent: Array
    """1 if the log has no vents or fans, and else 0."""
    heating: Array
    """W/m², or NaN where the controller decides."""


_CONDITION_NAMES = [name for name in Conditions._fields if name in Inputs._fields]


class Start(NamedTuple):
    """The state from which a period starts."""

    temp: Array
    vapour_kpa: Array
    co2: Array
    heating: Array
    mean_temp: Array
    """Over the preceding day, like `mean_radiation` and `mean_lamps`. They give the heat stored in the ground."""
    mean_radiation: Array
    mean_lamps: Array


def roll_out(scores: Array, inputs: Array, starts: Array, pairs: tuple[Array, Array]) -> Array:
    """Return (pair, step, output): `OUTPUTS` for each pair of a row of `scores` and a period.

    `scores` is (draw, parameter), `inputs` (field of `Inputs`, step, period) and `starts` (field of `Start`, period).
    `pairs` has the indexes of the draws and of the periods.
    """
    draws, periods = pairs
    house, offsets = build_parameters(convert_scores(scores).T.astype(np.float32).take(draws, axis=1))
    drivers = Inputs(*inputs.astype(np.float32).take(periods, axis=2))
    start = Start(*starts.astype(np.float32).take(periods, axis=1))
    forcings = compute_forcing(house, Conditions(**{name: getattr(drivers, name) for name in _CONDITION_NAMES}))
    schedule = _build_setpoints(house, offsets, drivers, start.mean_temp)

    stored_gain = house.transmission * start.mean_radiation + house.lamp_power * start.mean_lamps
    ground_temp = start.mean_temp + house.ground_absorption * stored_gain / house.ground_conductance
    climate = Climate(start.temp, ground_temp, start.vapour_kpa, start.co2)
    equipment, rows = Equipment(heating=start.heating), []
    for forcing_row, setpoint_row in zip(_split_steps(forcings), _split_steps(schedule), strict=True):
        forcing, setpoints = Forcing._make(forcing_row), Setpoints._make(setpoint_row)
        responses = predict_responses(house, climate, forcing, STEP_S)
        equipment = step_controller(house, equipment, setpoints, responses, STEP_S)
        climate = step_balance(house, climate, forcing, responses, equipment, setpoints.min_rh, STEP_S)
        rows.append((climate.temp, climate.vapour_kpa, climate.co2, equipment.heating, equipment.vent))
    outputs = np.array(rows)
    outputs[:, 1] *= 100 / saturation_pressure(outputs[:, 0])
    return outputs.transpose(2, 0, 1)


def pair_all(draw_count: int, period_count: int) -> tuple[Array, Array]:
    """Return the `pairs` of every draw with every period, with the draw varying slowest."""
    return np.repeat(np.arange(draw_count), period_count), np.tile(np.arange(period_count), draw_count)


def _build_setpoints(house: House, offsets: Offsets, inputs: Inputs, usual_temp: Array) -> Setpoints:
    # Against the air's own temperature, a minimum pipe would give less heat as the heating set-point rose.
    pipe_heating = house.pipe_conductance * (inputs.setpoint_pipe_min + offsets.pipe_offset - usual_temp)
    is_controlled = np.isnan(inputs.heating)
    increase = offsets.solar_increase * inputs.radiation / 1000 + offsets.lamp_increase * inputs.lamps
    vent_temp = inputs.setpoint_vent + offsets.wind_side_weight * (inputs.setpoint_vent_wind - inputs.setpoint_vent)
    min_opening = offsets.min_vent_ratio * inputs.setpoint_vent_min / 100
    min_opening = min_opening.clip(offsets.resting_opening * inputs.unlogged_vent, 1)
    return Setpoints(
        heating_temp=inputs.setpoint_heat + offsets.heating_offset + increase,
        vent_temp=np.maximum(vent_temp + offsets.vent_offset, inputs.setpoint_heat + offsets.dead_band) + increase,
        vent_band=house.vent_band * (1 + offsets.band_per_degree * np.maximum(MILD_TEMP - inputs.out_temp, 0)),
        max_rh=inputs.setpoint_rh + offsets.rh_offset,
        min_rh=np.zeros_like(vent_temp),
        co2=inputs.setpoint_co2 + offsets.co2_offset,
        max_heating=np.where(is_controlled, house.heating_capacity, inputs.heating),
        max_co2_dosing=house.co2_capacity,
        min_heating=np.where(is_controlled, pipe_heating.clip(0, house.heating_capacity), inputs.heating),
        min_deficit=inputs.setpoint_deficit + offsets.deficit_offset,
        min_vent=inputs.fixed_vent + inputs.controlled_vent * min_opening,
        max_vent=inputs.fixed_vent + inputs.controlled_vent,
    )


def _split_steps(columns: tuple[Array, ...]) -> zip[tuple[Array, ...]]:
    return zip(*np.broadcast_arrays(*columns), strict=True)
