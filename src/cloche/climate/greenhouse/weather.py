"""Simulated weather: the sun's path, clouds, passing air masses and wind."""

from dataclasses import dataclass

import numpy as np

from cloche.climate.air import saturation_pressure
from cloche.climate.greenhouse.series import STEP_H, PerHouse, Series, apply_low_pass, sample_ar1_noise

AXIAL_TILT_RAD = 0.409
SPRING_EQUINOX_RAD = 1.39
COLDEST_DAY_RAD = 0.3
"""Like `SPRING_EQUINOX_RAD`, an angle in the year, counted from 1 January."""
CLEAR_SKY_RADIATION = 1050
"""W/m² with the sun overhead."""
AIR_MASS_EXPONENT = 1.15
OVERCAST_ATTENUATION = 0.87
CLEAR_SKY_COOLING = 190
"""W/m² of net long-wave loss."""
SUMMER_NOON_RADIATION = 800
"""W/m²: the net radiation at which the daily temperature range is `Site.daily_range`."""


@dataclass(frozen=True)
class Site:
    latitude: PerHouse = 40.0
    start_day_of_year: PerHouse = 80
    solar_noon_h: PerHouse = 12.3
    mean_temp: PerHouse = 13.0
    seasonal_amplitude: PerHouse = 11.0
    """°C from the yearly mean to midsummer."""
    daily_range: PerHouse = 11.0
    """°C from dawn to afternoon on a clear summer day."""
    air_mass_amplitude: PerHouse = 2.5
    """°C."""
    air_mass_duration_h: PerHouse = 40.0
    dew_point_depression: PerHouse = 3.0
    """°C from the dew point up to the usual night temperature."""
    cloudiness: PerHouse = -0.6
    """From about -5 (desert) to 1 (mostly overcast)."""
    cloud_amplitude: PerHouse = 1.5
    cloud_duration_h: PerHouse = 14.0
    broken_cloud: PerHouse = 0.8
    """The amplitude of the cloud cover's changes within an hour."""
    wind_speed: PerHouse = 2.5
    """m/s."""
    noise_scale: PerHouse = 1.0
    """A factor on the temperature's hour-to-hour noise."""


@dataclass(frozen=True)
class Weather:
    hour_of_day: Series
    sun_height: Series
    """The sine of the sun's elevation; negative at night."""
    cloud_cover: Series
    radiation: Series
    temp: Series
    vapour_kpa: Series
    wind_speed: Series

    def to_columns(self) -> dict[str, Series]:
        rh = 100 * self.vapour_kpa / saturation_pressure(self.temp)
        return {"out_temp": self.temp, "out_rh": rh, "out_radiation": self.radiation, "out_wind": self.wind_speed}


def simulate_weather(site: Site, step_count: int, house_count: int, rng: np.random.Generator) -> Weather:
    """Simulate independent weather for each house. Unnamed factors are the amplitudes of noise terms."""

    def sample_noise(time_constant_h: PerHouse) -> Series:
        return sample_ar1_noise((step_count, house_count), time_constant_h, rng)

    hours = np.arange(step_count)[:, None] * STEP_H + np.zeros(house_count)
    year_angle = 2 * np.pi * (site.start_day_of_year + hours / 24) / 365
    declination, latitude = AXIAL_TILT_RAD * np.sin(year_angle - SPRING_EQUINOX_RAD), np.radians(site.latitude)
    hour_angle = np.pi * (hours - site.solar_noon_h) / 12
    sun_height = np.sin(latitude) * np.sin(declination) + np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)

    moisture = apply_low_pass(sample_noise(site.cloud_duration_h), 2.0)
    cloud_index = site.cloudiness + site.cloud_amplitude * moisture + 0.6 * sample_noise(120) + 0.7 * sample_noise(2)
    shade = _compute_cloud_cover(cloud_index + site.broken_cloud * sample_noise(0.25))
    cloud_cover = _compute_cloud_cover(cloud_index)
    clear_sky = CLEAR_SKY_RADIATION * np.maximum(sun_height, 0) ** AIR_MASS_EXPONENT
    radiation = clear_sky * (1 - OVERCAST_ATTENUATION * shade)

    gusts = 0.4 * sample_noise(18) + 0.2 * sample_noise(0.7) + 0.12 * moisture
    wind_speed = site.wind_speed * np.exp(gusts) * (0.7 + apply_low_pass(radiation, 1.0) / 900)

    air_mass = site.air_mass_amplitude * apply_low_pass(sample_noise(site.air_mass_duration_h), 5.0)
    seasonal_temp = site.mean_temp - site.seasonal_amplitude * np.cos(year_angle - COLDEST_DAY_RAD)
    base_temp = seasonal_temp + air_mass + 0.5 * site.air_mass_amplitude * sample_noise(300)
    net_radiation = (radiation - CLEAR_SKY_COOLING * (1 - cloud_cover)) / SUMMER_NOON_RADIATION
    daily_cycle = site.daily_range * (
        0.3 * apply_low_pass(net_radiation, 0.6) + 0.9 * apply_low_pass(net_radiation, 4.5)
    )
    temp_noise = site.noise_scale * apply_low_pass(sample_noise(1.5) * (0.35 + radiation / 1200), 0.3)
    temp = base_temp + daily_cycle + temp_noise

    dew_point = base_temp - site.dew_point_depression + 1.1 * moisture
    dew_point = dew_point + 1.3 * apply_low_pass(sample_noise(20), 1.5) + 0.25 * sample_noise(0.7)
    # Air that cools towards its dew point deposits dew, so it approaches saturation gradually.
    dew_point = temp - np.logaddexp(0, temp - dew_point)
    return Weather(hours % 24, sun_height, cloud_cover, radiation, temp, saturation_pressure(dew_point), wind_speed)


def _compute_cloud_cover(cloud_index: Series) -> Series:
    return 1 / (1 + np.exp(-1.3 * cloud_index))
