"""Inferring the unit of a temperature or a humidity from its readings, and detecting an implausible scale."""

import numpy as np

from cloche.durations import HOUR_S
from cloche.errors import InputError
from cloche.logs.columns.channel import Channel
from cloche.logs.vocabulary.units import UNIT_SYSTEMS, UNITS, Unit
from cloche.messages import Option
from cloche.quantities import MEASURED_QUANTITIES

_DS18B20_RESET_VALUE = 85
"""The power-on reading of a common temperature sensor, in °C."""
_MAX_UNQUESTIONED_MEDIAN = 32
"""A higher median through day and night fits a cold house in °F as well as a very hot one in °C."""
_MAX_CELSIUS_SETPOINT = 45
_SCALE_CHANGE_WINDOW = 12
"""The number of readings on each side of a jump that must be stable for it to count as a change of scale."""


def infer_unit(channel: Channel) -> Unit | None:
    """Return the only unit that the readings allow, or None if cloche's unit is plausible."""
    if channel.name in ("setpoint_heat", "setpoint_vent", "setpoint_vent_wind"):
        sample = channel.sample_values()
        return UNITS["°F"] if len(sample) and np.median(sample) > _MAX_CELSIUS_SETPOINT else None
    if channel.name not in ("air_temp", "out_temp", "air_rh", "out_rh") or not len(sample := channel.sample_values()):
        return None
    low, median, high = np.quantile(sample, [0.1, 0.5, 0.98])
    has_decimals = (sample % 1).any()
    if channel.name.endswith("_rh"):
        return UNITS["fraction"] if low > 0.02 and high <= 1.05 and has_decimals else None
    includes_night, is_outdoor = _includes_night(channel), channel.name == "out_temp"
    is_too_hot_for_celsius = (
        median > 55 or (includes_night and (low > 35 or median > 40)) or (is_outdoor and np.quantile(sample, 0.8) > 52)
    )
    if not is_too_hot_for_celsius:
        is_ambiguous = includes_night and median > _MAX_UNQUESTIONED_MEDIAN and channel.label not in MEASURED_QUANTITIES
        if is_ambiguous:
            raise InputError(
                "logs.ambiguous_temperature_unit",
                file=channel.table_name,
                column=channel.display_label,
                low=float(low),
                high=float(high),
                option=Option("units", "F", key=channel.name),
                alternative=Option("units", "C", key=channel.name),
            )
        return None
    if (includes_night or is_outdoor) and median > 50 and low > 20 and high < 130 and median != _DS18B20_RESET_VALUE:
        return UNITS["°F"]
    if low > 255 and high < 335 and has_decimals:
        return UNITS["K"]
    if channel.label in MEASURED_QUANTITIES and not includes_night:
        return None
    raise InputError(
        "logs.implausible_celsius",
        file=channel.table_name,
        column=channel.display_label,
        low=float(low),
        high=float(high),
        option=Option("units", "F", key=channel.name),
        alternative=Option("columns", "HEADER", key=channel.name),
    )


def infer_unit_from_neighbors(channel: Channel, table: list[Channel]) -> Unit | None:
    """Return the unit of the wind or the rain that the other channels of its table imply, or None for cloche's."""
    if channel.name not in ("out_wind", "out_rain") or channel.label == channel.name:
        return None
    base_unit, units = MEASURED_QUANTITIES[channel.name].unit, {other.unit for other in table if other.unit}
    implied = {unit for unit in units if unit.base == base_unit}  # That of the gusts, for example.
    if not implied and {unit for unit in units if unit.base == "°C"} == {UNITS["°F"]}:
        implied = {unit for unit in UNIT_SYSTEMS["us"] if unit.base == base_unit}
    return unit if len(implied) == 1 and (unit := implied.pop()).needs_conversion else None


def reject_scale_change(channel: Channel) -> None:
    """Raise if a converted temperature jumps between °C and °F, as when a logger's setting is changed."""
    values, window = channel.values, _SCALE_CHANGE_WINDOW
    if not (values > 32).any():
        return
    for row in np.flatnonzero(np.abs(np.diff(values)) > 25)[:1000]:
        sides = (values[max(0, row + 1 - window) : row + 1], values[row + 1 : row + 1 + window])
        is_stable = all(len(side) == window and 0 < np.ptp(side) < 15 for side in sides)
        before, after = float(values[row]), float(values[row + 1])
        if is_stable and abs(min(before, after) * 1.8 + 32 - max(before, after)) < 3:
            raise InputError(
                "logs.scale_change", file=channel.table_name, column=channel.display_label, before=before, after=after
            )


def reject_constant_heat(channel: Channel) -> None:
    """Raise if a converted temperature stays above 45 °C through the night, which suggests a header's unit is wrong."""
    if _includes_night(channel) and len(sample := channel.sample_values()) and 45 < np.quantile(sample, 0.1) < 80:
        raise InputError(
            "logs.constant_heat",
            file=channel.table_name,
            column=channel.display_label,
            option=Option("units", "F", key=channel.name),
            alternative=Option("units", "C", key=channel.name),
        )


def _includes_night(channel: Channel) -> bool:
    start, end = channel.time_range
    return end - start >= 20 * HOUR_S
