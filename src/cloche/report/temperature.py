"""Conversion between °C, in which cloche computes, and °F, in which a user may read results and give limits."""

from typing import Any

FAHRENHEIT_PER_CELSIUS = 1.8
FREEZING_POINT_F = 32


def convert_to_fahrenheit(celsius: Any, is_difference: bool = False) -> Any:
    """Convert a number or an array. A temperature difference is scaled but not shifted."""
    return celsius * FAHRENHEIT_PER_CELSIUS + (0 if is_difference else FREEZING_POINT_F)


def convert_to_celsius(fahrenheit: float, is_difference: bool = False) -> float:
    return (fahrenheit - (0 if is_difference else FREEZING_POINT_F)) / FAHRENHEIT_PER_CELSIUS
