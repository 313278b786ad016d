"""A location on Earth, and the sun's position there."""

import re
import unicodedata
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from cloche.arrays import Array
from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.messages import Option

COORDINATE_DECIMALS = 2
"""About a kilometre: finer than any weather model's grid, and too coarse to identify a house."""
J2000_S = 946_728_000
"""The Unix time of the epoch of the solar coordinates, 2000-01-01 12:00 UTC."""
CLEAR_SKY_RADIATION, CLEAR_SKY_EXTINCTION = 1098, 0.059
"""W/m², and the optical depth, in Haurwitz's clear-sky model."""
OVERCAST_ATTENUATION, CLOUD_EXPONENT = 0.75, 3.4
"""Kasten and Czeplak's reduction of global radiation by cloud cover."""

_DEGREES = r"([+-]?\d+(?:\.\d+)?)\s*°?\s*"
_COORDINATES = re.compile(rf"(?i){_DEGREES}([NS]?)\s*[,\s]\s*{_DEGREES}([EW]?)")


@dataclass(frozen=True)
class Location:
    latitude: float
    longitude: float
    """In degrees, positive to the north and the east."""

    @classmethod
    def from_degrees(cls, latitude: float, longitude: float) -> Self:
        """Validate the coordinates, and round them to `COORDINATE_DECIMALS`."""
        are_numbers = isinstance(latitude, Real) and isinstance(longitude, Real)
        if not (are_numbers and abs(latitude) <= 90 and abs(longitude) <= 180):
            raise InputError("weather.location_out_of_range", latitude=repr(latitude), longitude=repr(longitude))
        return cls(round(float(latitude), COORDINATE_DECIMALS), round(float(longitude), COORDINATE_DECIMALS))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse text such as "36.86,118.79" or "33.9°S 18.4°E"."""
        match = _COORDINATES.fullmatch(unicodedata.normalize("NFKC", text).replace("−", "-").strip())
        if not match or (match[2] and match[1][0] == "-") or (match[4] and match[3][0] == "-"):
            raise InputError("weather.invalid_location", text=repr(text), option=Option("location", "36.86,118.79"))
        signs = [-1 if hemisphere.upper() in ("S", "W") else 1 for hemisphere in (match[2], match[4])]
        return cls.from_degrees(signs[0] * float(match[1]), signs[1] * float(match[3]))

    def __str__(self) -> str:
        return f"{self.latitude:g},{self.longitude:g}"

    def compute_solar_hour(self, times_s: Array) -> Array:
        """Return the apparent solar time at the Unix `times_s`, from 0 to 24 h. The sun is highest at 12."""
        return np.asarray((self._compute_sun_angles(times_s)[1] * 12 / np.pi + 12) % 24)

    def compute_sun_height(self, times_s: Array) -> Array:
        """Return the sine of the sun's elevation at the Unix `times_s`."""
        (declination, hour_angle), latitude = self._compute_sun_angles(times_s), np.radians(self.latitude)
        return np.asarray(
            np.sin(latitude) * np.sin(declination) + np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)
        )

    def estimate_radiation(self, times_s: Array, cloud_fraction: Array) -> Array:
        """Return the global radiation in W/m² at the Unix `times_s`, under a `cloud_fraction` from 0 to 1."""
        height = self.compute_sun_height(times_s).clip(min=1e-3)
        clear_sky = CLEAR_SKY_RADIATION * height * np.exp(-CLEAR_SKY_EXTINCTION / height)
        return np.asarray(clear_sky * (1 - OVERCAST_ATTENUATION * cloud_fraction**CLOUD_EXPONENT))

    def _compute_sun_angles(self, times_s: Array) -> tuple[Array, Array]:
        """Return the declination and the hour angle in radians, by the Astronomical Almanac's short formulas."""
        days = (np.asarray(times_s, float) - J2000_S) / DAY_S
        anomaly, obliquity = np.radians(357.528 + 0.9856003 * days), np.radians(23.439)
        ecliptic = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
        right_ascension = np.arctan2(np.cos(obliquity) * np.sin(ecliptic), np.cos(ecliptic))
        sidereal_angle = np.radians(280.46062 + 360.98564737 * days + self.longitude)
        return np.arcsin(np.sin(obliquity) * np.sin(ecliptic)), sidereal_angle - right_ascension
