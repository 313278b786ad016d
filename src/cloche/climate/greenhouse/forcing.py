"""The inputs of the balance that do not depend on the indoor climate: weather, screens and lamps acting on a house."""

from typing import NamedTuple

from cloche.climate.air import saturation_pressure
from cloche.climate.greenhouse.house import House
from cloche.climate.greenhouse.series import PerHouse
from cloche.durations import HOUR_S

REFERENCE_WIND_SPEED = 2.5  # m/s
ABSORPTION = 0.92  # the share of indoor radiation that the air and the ground absorb together
MAX_LATENT_SHARE = 0.5  # of the indoor radiation
STOMATAL_HALF_SATURATION, PHOTOSYNTHESIS_HALF_SATURATION = 180, 250  # W/m²


class Conditions(NamedTuple):
    """The weather, and the equipment that no feedback moves. Positions run from 0 to 1."""

    out_temp: PerHouse
    out_vapour_kpa: PerHouse
    radiation: PerHouse
    wind_speed: PerHouse
    cloud_cover: PerHouse
    screen: PerHouse
    shade: PerHouse
    lamps: PerHouse
    pad: PerHouse
    manual_air_changes: PerHouse = 0.0
    """Per hour, through doors."""


class Forcing(NamedTuple):
    out_temp: PerHouse
    out_vapour_kpa: PerHouse
    sky_temp: PerHouse
    pad_cooling: PerHouse
    """K off the incoming air with the vents fully open."""
    air_gain: PerHouse
    """W/m² from the sun and the lamps, like `ground_gain`."""
    ground_gain: PerHouse
    max_latent: PerHouse
    """W/m² that transpiration can take from the air."""
    cover_conductance: PerHouse
    """W/m²/K, with the effects of wind and screens."""
    leakage_flow: PerHouse
    """m³/s per m² of floor, like `vent_flow` (with the vents fully open) and the two conductances below."""
    vent_flow: PerHouse
    condensation_conductance: PerHouse
    leaf_conductance: PerHouse
    photosynthesis: PerHouse
    """ppm per hour with saturating CO2."""
    respiration: PerHouse


def compute_light(house: House, conditions: Conditions) -> tuple[PerHouse, PerHouse]:
    """Return the indoor radiation in W/m²: as heat, and as the sunlight to which the crop would respond alike."""
    shading = (1 - house.screen_shading * conditions.screen) * (1 - house.shade_shading * conditions.shade)
    sunlight, lamplight = house.transmission * conditions.radiation * shading, house.lamp_power * conditions.lamps
    return sunlight + lamplight, sunlight + house.lamp_light_ratio * lamplight


def compute_stomatal_opening(light: PerHouse) -> PerHouse:
    return light / (light + STOMATAL_HALF_SATURATION)


def compute_forcing(house: House, conditions: Conditions, stomatal_opening: PerHouse | None = None) -> Forcing:
    """Return the forcing at any number of steps. By default the stomata follow the light without a lag."""
    radiation, light = compute_light(house, conditions)
    if stomatal_opening is None:
        stomatal_opening = compute_stomatal_opening(light)
    screen, shade = conditions.screen**house.screen_gap_exponent, conditions.shade**house.screen_gap_exponent

    def compute_remainder(screen_reduction: PerHouse, shade_reduction: PerHouse) -> PerHouse:
        return (1 - screen_reduction * screen) * (1 - shade_reduction * shade)

    insulation = compute_remainder(house.screen_saving, house.shade_saving)
    extra_wind = conditions.wind_speed - REFERENCE_WIND_SPEED
    flow_per_air_change = (1 + house.airflow_wind_sensitivity * extra_wind) * house.height / HOUR_S
    vent_rate = house.ventilation_rate * compute_remainder(house.screen_vent_reduction, house.shade_vent_reduction)
    condensation = compute_remainder(house.screen_condensation_reduction, house.shade_condensation_reduction)
    # The denominator approximates the psychrometric constant plus the slope of the saturation curve, in kPa/K.
    out_deficit = saturation_pressure(conditions.out_temp) - conditions.out_vapour_kpa
    wet_bulb_depression = out_deficit / (0.12 + 0.006 * abs(conditions.out_temp))
    light_response = light / (light + PHOTOSYNTHESIS_HALF_SATURATION)
    return Forcing(
        out_temp=conditions.out_temp,
        out_vapour_kpa=conditions.out_vapour_kpa,
        sky_temp=conditions.out_temp - house.sky_depression * (1 - conditions.cloud_cover),
        pad_cooling=house.pad_efficiency * conditions.pad * wet_bulb_depression,
        air_gain=(ABSORPTION - house.ground_absorption) * radiation,
        ground_gain=house.ground_absorption * radiation,
        max_latent=MAX_LATENT_SHARE * radiation + house.max_latent_in_dark,
        cover_conductance=house.cover_conductance * (1 + house.cover_wind_sensitivity * extra_wind) * insulation,
        leakage_flow=(house.leakage_rate * insulation + conditions.manual_air_changes) * flow_per_air_change,
        vent_flow=vent_rate * flow_per_air_change,
        condensation_conductance=house.condensation_conductance * condensation,
        leaf_conductance=house.canopy * (house.dark_leaf_conductance + house.light_leaf_conductance * stomatal_opening),
        photosynthesis=house.photosynthesis / house.height * house.canopy * light_response,
        respiration=house.respiration,
    )
