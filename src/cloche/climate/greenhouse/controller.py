"""The climate computer: one step from set-points and the climate to the equipment's state, on NumPy or JAX arrays."""

from math import inf
from typing import Any, NamedTuple

from cloche.arrays import get_namespace
from cloche.climate.greenhouse.balance import VAPOUR_DENSITY, Climate, Equipment, Response, Responses
from cloche.climate.greenhouse.house import House
from cloche.climate.greenhouse.series import PerHouse
from cloche.durations import HOUR_S


class Setpoints(NamedTuple):
    """What the controller aims for. Equal bounds on the vents or the heating override it."""

    heating_temp: PerHouse
    vent_temp: PerHouse
    vent_band: PerHouse
    max_rh: PerHouse
    min_rh: PerHouse
    """Fogging starts below it."""
    co2: PerHouse
    max_heating: PerHouse
    """W/m², like `min_heating`."""
    max_co2_dosing: PerHouse
    """ppm per hour."""
    min_heating: PerHouse = 0.0
    min_deficit: PerHouse = -inf
    """g/m³."""
    min_vent: PerHouse = 0.0
    max_vent: PerHouse = 1.0


def read_sensors(climate: Climate, saturated_kpa: PerHouse) -> Responses:
    """Return what a controller that anticipates nothing acts on: the present readings. It suits short steps only."""
    return Responses(Response(climate.temp), Response(climate.vapour_kpa), Response(climate.co2), saturated_kpa)


def step_controller(
    house: House, previous: Equipment, setpoints: Setpoints, responses: Responses, step_s: float
) -> Equipment:
    """Return the equipment's state after one step of proportional venting and dosing, and of PI heating.

    Each loop acts on the error that `responses` predict under its own output, which keeps long steps stable.
    """
    xp, step_h = get_namespace(responses.temp.free), step_s / HOUR_S
    min_heating = setpoints.min_heating

    saturated_kpa, kpa_per_percent = responses.saturated_kpa, responses.saturated_kpa / 100
    max_kpa = xp.minimum(setpoints.max_rh * kpa_per_percent, saturated_kpa - setpoints.min_deficit / VAPOUR_DENSITY)
    drying = _solve_opening(xp, responses.vapour_kpa, 0.0, max_kpa, kpa_per_percent / house.dehumidifying_gain)
    cooling = _solve_opening(xp, responses.temp, min_heating, setpoints.vent_temp, setpoints.vent_band)
    target_vent = xp.maximum(cooling, xp.minimum(drying, house.max_dehumidifying_opening))
    target_vent = xp.minimum(xp.maximum(target_vent, setpoints.min_vent), setpoints.max_vent)
    vent_memory = xp.exp(-step_h / house.vent_time_constant_h)
    continuous_vent = target_vent + vent_memory * (previous.continuous_vent - target_vent)
    vent = xp.rint(continuous_vent * house.vent_stages) / house.vent_stages

    heating_memory = xp.exp(-step_h / house.heating_time_constant_h)
    remaining_heat, demand_weight = heating_memory * previous.heating, 1 - heating_memory
    integral_gain = house.heating_integral_gain * step_h
    open_loop_temp = responses.temp.evaluate(vent, remaining_heat + demand_weight * previous.heating_integral)
    loop_gain = demand_weight * (house.heating_gain + integral_gain)
    error = _close_loop(responses.temp, vent, setpoints.heating_temp - open_loop_temp, loop_gain)
    integral = xp.minimum(xp.maximum(previous.heating_integral + integral_gain * error, 0), setpoints.max_heating)
    demand = xp.minimum(xp.maximum(integral + house.heating_gain * error, min_heating), setpoints.max_heating)
    heating = remaining_heat + demand_weight * demand

    co2_error = _close_loop(responses.co2, vent, setpoints.co2 - responses.co2.evaluate(vent, 0.0), house.co2_gain)
    dosing = xp.maximum(house.co2_gain * co2_error, 0)
    dosing = xp.minimum(dosing, setpoints.max_co2_dosing * (1 - house.co2_vent_cutback * vent))
    return Equipment(vent, heating, dosing, continuous_vent, integral)


def _solve_opening(xp: Any, response: Response, supply: PerHouse, setpoint: PerHouse, band: PerHouse) -> PerHouse:
    """Return the opening at which `response` exceeds `setpoint` by that share of `band`: the root of a quadratic."""
    excess = xp.maximum(response.free + response.per_supply * supply - setpoint, 0)
    half_linear = (band + response.dilution * xp.maximum(setpoint - response.outdoor, 0)) / 2
    return excess / (half_linear + xp.sqrt(half_linear * half_linear + band * response.dilution * excess))


def _close_loop(response: Response, vent: PerHouse, error: PerHouse, gain: PerHouse) -> PerHouse:
    """Return what remains of `error` once `gain` times that remainder is supplied."""
    return error / (1 + gain * response.per_supply / (1 + response.dilution * vent))
