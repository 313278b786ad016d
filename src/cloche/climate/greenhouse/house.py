"""The parameters of a greenhouse, its crop and its controller, per square metre of floor."""

from dataclasses import dataclass
from math import log
from typing import Annotated, NamedTuple, get_type_hints

from cloche.climate.greenhouse.series import PerHouse


class Range(NamedTuple):
    """The values that a fit may give a parameter. A simulation may go outside them, as with no heating at all."""

    low: float
    high: float
    unit: str = ""


@dataclass(frozen=True)
class House:
    """The defaults are a lightly heated glasshouse. `screen` is a thermal screen or blanket, `shade` a second one."""

    height: Annotated[PerHouse, Range(1.5, 10, "m")] = 4.5
    transmission: Annotated[PerHouse, Range(0.1, 1)] = 0.62
    """The share of global radiation that passes the cover."""
    cover_conductance: Annotated[PerHouse, Range(1, 20, "W/m²/K")] = 6.5
    """With the screens open, in a wind of 2.5 m/s."""
    cover_wind_sensitivity: Annotated[PerHouse, Range(0, 0.2, "s/m")] = 0.06
    sky_depression: Annotated[PerHouse, Range(0, 10, "K")] = 3.0
    """From the outdoor air down to the temperature that the cover loses heat to, under a clear sky."""
    air_capacity: Annotated[PerHouse, Range(6e3, 150e3, "J/m²/K")] = 22e3
    """Of the air, crop and frame."""
    ground_capacity: Annotated[PerHouse, Range(60e3, 3e6, "J/m²/K")] = 300e3
    """Of the soil and of a storage wall."""
    ground_conductance: Annotated[PerHouse, Range(0.5, 30, "W/m²/K")] = 6.0
    ground_absorption: Annotated[PerHouse, Range(0, 0.7)] = 0.12
    """The share of indoor radiation that the soil and a storage wall absorb."""

    leakage_rate: Annotated[PerHouse, Range(0.05, 15, "1/h")] = 0.5
    """Air changes with the vents closed, in a wind of 2.5 m/s."""
    ventilation_rate: Annotated[PerHouse, Range(3, 150, "1/h")] = 28.0
    """Air changes that fully open vents add, in the same wind."""
    airflow_wind_sensitivity: Annotated[PerHouse, Range(0, 0.35, "s/m")] = 0.16
    pad_efficiency: Annotated[PerHouse, Range(0, 0.95)] = 0.0
    """The share of the incoming air's wet-bulb depression that a wet pad removes."""

    screen_saving: Annotated[PerHouse, Range(0, 0.9)] = 0.4
    """The share of the cover's heat loss, and of leakage, that it removes when closed."""
    shade_saving: Annotated[PerHouse, Range(0, 0.9)] = 0.0
    screen_shading: Annotated[PerHouse, Range(0, 1)] = 0.0
    """The share of sunlight that it removes when closed."""
    shade_shading: Annotated[PerHouse, Range(0, 1)] = 0.4
    screen_vent_reduction: Annotated[PerHouse, Range(0, 0.95)] = 0.0
    """The share of the vents' airflow that it removes when closed."""
    shade_vent_reduction: Annotated[PerHouse, Range(0, 0.95)] = 0.0
    screen_condensation_reduction: Annotated[PerHouse, Range(0, 0.95)] = 0.6
    shade_condensation_reduction: Annotated[PerHouse, Range(0, 0.95)] = 0.0
    screen_gap_exponent: Annotated[PerHouse, Range(1, 8)] = 1.0
    """Air passes a gap freely, so a screen insulates by its position raised to this power."""
    lamp_power: Annotated[PerHouse, Range(5, 250, "W/m²")] = 0.0
    lamp_light_ratio: Annotated[PerHouse, Range(0.2, 4)] = 1.0
    """The crop's response to a watt from the lamps, relative to a watt of sunlight."""

    canopy: Annotated[PerHouse, Range(0.02, 2)] = 0.7
    """From 0 (no crop) to about 1 (a full canopy)."""
    dark_leaf_conductance: Annotated[PerHouse, Range(1e-4, 6e-3, "m/s")] = 0.0007
    light_leaf_conductance: Annotated[PerHouse, Range(5e-4, 3e-2, "m/s")] = 0.005
    """What fully open stomata add."""
    stomatal_deficit_sensitivity: Annotated[PerHouse, Range(0, 6, "1/kPa")] = 0.0
    """Stomata close in dry air: their resistance grows by this share for each kPa of vapour pressure deficit."""
    max_latent_in_dark: Annotated[PerHouse, Range(2, 80, "W/m²")] = 15.0
    condensation_conductance: Annotated[PerHouse, Range(2e-4, 1e-2, "m/s")] = 0.0022
    cover_indoor_weight: Annotated[PerHouse, Range(0, 0.9)] = 0.45
    """The weight of the indoor air, against the sky, in the cover's temperature."""
    moisture_buffer: Annotated[PerHouse, Range(0.5, 12)] = 2.5
    """The house's capacity for vapour, as a multiple of its air's."""
    photosynthesis: Annotated[PerHouse, Range(200, 12_000, "ppm·m/h")] = 3000.0
    """Of a full canopy, with saturating light and CO2."""
    respiration: Annotated[PerHouse, Range(2, 250, "ppm/h")] = 45.0
    """Of the crop and the soil."""
    outdoor_co2: Annotated[PerHouse, Range(300, 550, "ppm")] = 420.0
    co2_airflow_ratio: Annotated[PerHouse, Range(0.2, 4)] = 1.0
    """The exchange of CO2 relative to that of heat and moisture, which the cover exchanges too."""

    heating_capacity: Annotated[PerHouse, Range(15, 500, "W/m²")] = 55.0
    heating_time_constant_h: Annotated[PerHouse, Range(0.05, 1, "h")] = 0.3
    heating_gain: Annotated[PerHouse, Range(8, 1000, "W/m²/K")] = 22.0
    heating_integral_gain: Annotated[PerHouse, Range(0, 100, "W/m²/K/h")] = 24.0
    pipe_conductance: Annotated[PerHouse, Range(0.3, 10, "W/m²/K")] = 2.5
    vent_band: Annotated[PerHouse, Range(1, 40, "K")] = 6.0
    """Above the set-point, at which the vents are fully open."""
    vent_time_constant_h: Annotated[PerHouse, Range(0.01, 1, "h")] = -1 / (6 * log(0.55))
    vent_stages: Annotated[PerHouse, Range(1, 1e6)] = 100.0
    """The number of positions that the vents can take: few for fans that switch on in stages."""
    dehumidifying_gain: Annotated[PerHouse, Range(5e-4, 0.15, "1/%")] = 0.012
    """Vent opening, from 0 to 1, for each % of RH above its limit."""
    max_dehumidifying_opening: Annotated[PerHouse, Range(0.01, 1)] = 0.15
    co2_capacity: Annotated[PerHouse, Range(100, 10_000, "ppm/h")] = 1200.0
    co2_gain: Annotated[PerHouse, Range(0.5, 100, "1/h")] = 5.0
    co2_vent_cutback: Annotated[PerHouse, Range(0, 1)] = 0.7
    """The share of the dosing capacity that is withheld with the vents fully open."""

    noise_scale: PerHouse = 1.0
    """A factor on a simulation's process noise, which stands for all that the balance omits."""


def get_ranges(parameter_class: type) -> dict[str, Range]:
    """Return the `Range` of each field of the dataclass `parameter_class` that has one."""
    hints = get_type_hints(parameter_class, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items() if hasattr(hint, "__metadata__")}
