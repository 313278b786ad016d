"""Moist-air physics. Each function takes numbers, arrays or Series: temperatures in °C and RH in %.

RH is taken over liquid water at every temperature, as humidity sensors report it.
"""

from typing import Any, NamedTuple

import numpy as np

from cloche.arrays import get_namespace

ZERO_CELSIUS = 273.15
VAPOUR_GAS_CONSTANT = 461.52  # J/kg/K
MIN_RH = 0.01
"""Air with no vapour has no dew point, so a lower RH counts as this."""


class _BuckCoefficients(NamedTuple):
    """Buck's formula for the pressure of saturated vapour: a * exp((b - t / d) * t / (c + t)) kPa."""

    a: float
    b: float
    c: float
    d: float

    def compute_pressure(self, temp: Any) -> Any:
        return self.a * get_namespace(temp).exp((self.b - temp / self.d) * temp / (self.c + temp))

    def compute_temperature(self, pressure: Any) -> Any:
        log_ratio = np.log(pressure / self.a)
        remainder = self.b - log_ratio
        return 2 * self.c * log_ratio / (remainder + np.sqrt(remainder**2 - 4 * self.c / self.d * log_ratio))


_WATER = _BuckCoefficients(0.61121, 18.678, 257.14, 234.5)
_ICE = _BuckCoefficients(0.61115, 23.036, 279.82, 333.7)


def saturation_pressure(temp: Any) -> Any:
    """The pressure of vapour in saturated air, in kPa. It also takes JAX arrays."""
    return _WATER.compute_pressure(temp)


def vpd(temp: Any, rh: Any) -> Any:
    """The air's vapour pressure deficit, in kPa."""
    return saturation_pressure(temp) * (1 - rh / 100)


def leaf_vpd(temp: Any, rh: Any, offset: float = 0.0) -> Any:
    """The deficit from a leaf `offset` °C warmer than the air, in kPa. Below zero, water condenses on the leaf."""
    return saturation_pressure(temp + offset) - saturation_pressure(temp) * rh / 100


def dew_point(temp: Any, rh: Any) -> Any:
    """The temperature of a surface on which dew forms, or frost where that is below 0 °C. At most `temp`."""
    pressure = saturation_pressure(temp) * np.maximum(rh, MIN_RH) / 100
    # The two curves cross at freezing, and a cooling surface meets the higher one first.
    return np.minimum(np.maximum(_WATER.compute_temperature(pressure), _ICE.compute_temperature(pressure)), temp)


def compute_leaf_margin(temp: Any, rh: Any, offset: float = 0.0) -> Any:
    """The °C by which a leaf that is `offset` °C warmer than the air lies above the dew point."""
    return temp + offset - dew_point(temp, rh)


def absolute_humidity(temp: Any, rh: Any) -> Any:
    """The vapour that the air holds, in g/m³."""
    return 1e4 * saturation_pressure(temp) * rh / (VAPOUR_GAS_CONSTANT * (temp + ZERO_CELSIUS))


def humidity_deficit(temp: Any, rh: Any) -> Any:
    """The vapour that the air could still take up, in g/m³."""
    return absolute_humidity(temp, 100 - rh)
