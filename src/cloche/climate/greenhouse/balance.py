"""One step of a greenhouse's heat, moisture and CO2 balance, per square metre of floor, on NumPy or JAX arrays.

Each balance takes an implicit step, which stays stable however far the vents open. `predict_responses` solves it for
any state of the equipment, so that a controller can anticipate its own effect, and `step_balance` applies one state.
"""

from typing import NamedTuple

from cloche.arrays import get_namespace
from cloche.climate.air import saturation_pressure
from cloche.climate.greenhouse.forcing import Forcing
from cloche.climate.greenhouse.house import House
from cloche.climate.greenhouse.series import PerHouse
from cloche.durations import HOUR_S

AIR_HEAT_CAPACITY = 1200.0  # J/m³/K
LATENT_HEAT = 2450.0  # J/g
VAPOUR_DENSITY = 7.4  # g/m³ per kPa, near 20 °C
PSYCHROMETRIC_CONSTANT = 0.066  # kPa/K
FOG_RATE = 1.5  # kPa/h
HALF_SATURATION_CO2 = 350.0  # ppm


class Climate(NamedTuple):
    temp: PerHouse
    ground_temp: PerHouse
    vapour_kpa: PerHouse
    co2: PerHouse

    @property
    def rh(self) -> PerHouse:
        return 100 * self.vapour_kpa / saturation_pressure(self.temp)


class Equipment(NamedTuple):
    """What acts on the climate during a step, and the controller's memory."""

    vent: PerHouse = 0.0
    """From 0 to 1."""
    heating: PerHouse = 0.0
    """W/m²."""
    co2_dosing: PerHouse = 0.0
    """ppm per hour."""
    continuous_vent: PerHouse = 0.0
    """`vent` before it is rounded to a stage."""
    heating_integral: PerHouse = 0.0


class Response(NamedTuple):
    """One quantity at the end of a step, as a function of the vents' opening and of what is supplied."""

    free: PerHouse
    """With the vents closed and no supply."""
    per_supply: PerHouse = 0.0
    dilution: PerHouse = 0.0
    """The weight of `outdoor`, against that of `free`, with the vents fully open."""
    outdoor: PerHouse = 0.0

    def evaluate(self, vent: PerHouse, supply: PerHouse) -> PerHouse:
        dilution = self.dilution * vent
        return (self.free + self.per_supply * supply + dilution * self.outdoor) / (1 + dilution)


class Responses(NamedTuple):
    temp: Response
    """The supply is in W/m²."""
    vapour_kpa: Response
    """The supply is in kPa·m/s."""
    co2: Response
    """The supply is in ppm per hour."""
    saturated_kpa: PerHouse
    """At the start of the step, like `leaf_conductance` (m/s)."""
    leaf_conductance: PerHouse = 0.0


def predict_responses(house: House, climate: Climate, forcing: Forcing, step_s: float) -> Responses:
    xp = get_namespace(climate.temp)
    leakage, vent_flow = forcing.leakage_flow, forcing.vent_flow
    saturated_kpa = saturation_pressure(climate.temp)
    deficit_kpa = saturated_kpa - climate.vapour_kpa
    leaf_conductance = forcing.leaf_conductance / (1 + house.stomatal_deficit_sensitivity * abs(deficit_kpa))

    latent = LATENT_HEAT * VAPOUR_DENSITY * leaf_conductance * deficit_kpa
    storage, leakage_conductance = house.air_capacity / step_s, AIR_HEAT_CAPACITY * leakage
    gains = storage * climate.temp + forcing.air_gain - xp.minimum(latent, forcing.max_latent)
    gains = gains + forcing.cover_conductance * forcing.sky_temp + leakage_conductance * forcing.out_temp
    gains = gains + house.ground_conductance * climate.ground_temp
    resistance = xp.reciprocal(storage + forcing.cover_conductance + leakage_conductance + house.ground_conductance)
    temp = Response(gains * resistance, resistance, AIR_HEAT_CAPACITY * vent_flow * resistance, forcing.out_temp)

    cover_kpa = saturation_pressure(forcing.sky_temp + house.cover_indoor_weight * (climate.temp - forcing.sky_temp))
    condensation = forcing.condensation_conductance * (climate.vapour_kpa > cover_kpa)
    turnover = house.height / step_s
    buffer = house.moisture_buffer * turnover
    sources = buffer * climate.vapour_kpa + leakage * forcing.out_vapour_kpa
    sources = sources + condensation * cover_kpa + leaf_conductance * saturated_kpa
    resistance = xp.reciprocal(buffer + leakage + condensation + leaf_conductance)
    vapour_kpa = Response(sources * resistance, resistance, vent_flow * resistance, forcing.out_vapour_kpa)

    uptake = forcing.photosynthesis * climate.co2 / (climate.co2 + HALF_SATURATION_CO2)
    exchange_per_flow, step_h = house.co2_airflow_ratio / turnover, step_s / HOUR_S
    leaked = leakage * exchange_per_flow
    retained = xp.reciprocal(1 + leaked)
    free = xp.maximum(climate.co2 + step_h * (forcing.respiration - uptake) + leaked * house.outdoor_co2, 0) * retained
    co2 = Response(free, step_h * retained, vent_flow * exchange_per_flow * retained, house.outdoor_co2)
    return Responses(temp, vapour_kpa, co2, saturated_kpa, leaf_conductance)


def step_balance(
    house: House,
    climate: Climate,
    forcing: Forcing,
    responses: Responses,
    equipment: Equipment,
    min_rh: PerHouse,
    step_s: float,
) -> Climate:
    """Return the climate one step later, fogged up to `min_rh`. `responses` are those of `climate` and `forcing`."""
    xp, vent = get_namespace(climate.temp), equipment.vent
    pad_flux = (forcing.leakage_flow + forcing.vent_flow * vent) * forcing.pad_cooling * vent  # K·m/s
    temp = responses.temp.evaluate(vent, equipment.heating - AIR_HEAT_CAPACITY * pad_flux)
    ground_flux = forcing.ground_gain + house.ground_conductance * (temp - climate.ground_temp)
    ground_temp = climate.ground_temp + step_s * ground_flux / house.ground_capacity

    # Leaves transpire towards saturation at the new temperature.
    saturated_kpa = saturation_pressure(temp)
    supply = responses.leaf_conductance * (saturated_kpa - responses.saturated_kpa) + PSYCHROMETRIC_CONSTANT * pad_flux
    vapour_kpa = xp.minimum(responses.vapour_kpa.evaluate(vent, supply), saturated_kpa)
    fogged_kpa = xp.minimum(min_rh / 100 * saturated_kpa, vapour_kpa + FOG_RATE * step_s / HOUR_S)
    co2 = responses.co2.evaluate(vent, equipment.co2_dosing)
    return Climate(temp, ground_temp, xp.maximum(vapour_kpa, fogged_kpa), co2)
