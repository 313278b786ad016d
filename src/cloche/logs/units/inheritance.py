"""The units of a previous log. They apply to a later export, but not to a file that cloche has already converted."""

import numpy as np

from cloche.arrays import BoolArray, FloatArray
from cloche.errors import InputError
from cloche.logs.columns.channel import Channel
from cloche.logs.metadata import PreviousColumn
from cloche.logs.options import ReadOptions
from cloche.logs.vocabulary.units import Unit
from cloche.messages import Option
from cloche.quantities import MEASURED_QUANTITIES, flag_impossible

_MEAN_TOLERANCE = 0.005


def find_previous_unit(channel: Channel, options: ReadOptions) -> Unit | None:
    """Return the unit that the previous log's column with the same header and name was converted from."""
    column = _find_previous_column(channel, options)
    return column.source_unit if column else None


def is_in_previous_log(channel: Channel, options: ReadOptions) -> bool:
    return _find_previous_column(channel, options) is not None


def select_converted_channels(table: list[Channel], options: ReadOptions) -> list[Channel]:
    """Return the channels of `table` that are already in cloche's units, whatever the previous log's units were."""
    measured = [channel for channel in table if channel.name in MEASURED_QUANTITIES]
    if any(channel.label != channel.name for channel in measured):
        return []
    previous_columns = options.previous_log.columns
    assigned_names = {column.name for column in previous_columns} - {column.source for column in previous_columns}
    if any(channel.name in assigned_names or _is_converted(channel, options) for channel in measured):
        return [channel for channel in table if channel.label == channel.name]
    for channel in measured:
        _check_previous_unit(channel, options)
    return []


def _find_previous_column(channel: Channel, options: ReadOptions) -> PreviousColumn | None:
    identity = channel.display_label, channel.name
    return next((column for column in options.previous_log.columns if (column.source, column.name) == identity), None)


def _is_converted(channel: Channel, options: ReadOptions) -> bool:
    """Return whether an explicit unit or the readings show that `channel` was converted from the previous unit."""
    column = _find_previous_column(channel, options)
    if not column or not (unit := column.source_unit):
        return False
    if explicit_unit := _get_explicit_unit(channel, options):
        return not explicit_unit.needs_conversion
    sample = channel.sample_values()
    becomes_impossible = flag_impossible(channel.name, unit.convert(sample)) & ~flag_impossible(channel.name, sample)
    # A conversion gives many decimals to readings that had few.
    was_short = _flag_many_decimals(sample) & ~_flag_many_decimals(sample / unit.scale - unit.shift)
    has_same_mean = column.mean is not None and abs(np.nanmean(channel.values) - column.mean) < _MEAN_TOLERANCE
    return bool(has_same_mean or 2 * becomes_impossible.sum() > len(sample) or 2 * was_short.sum() > len(sample))


def _flag_many_decimals(values: FloatArray) -> BoolArray:
    return np.abs(values - values.round(3)) > 1e-6


def _check_previous_unit(channel: Channel, options: ReadOptions) -> None:
    """Raise if the previous unit is implausible. A source with cloche's names has the headers of its converted copy."""
    column = _find_previous_column(channel, options)
    if not column or not (unit := column.source_unit):
        return
    if _get_explicit_unit(channel, options) or channel.table_name in options.previous_log.files:
        return
    sample = channel.sample_values()
    is_below_freezing = channel.name == "air_temp" and len(sample) and np.median(unit.convert(sample)) < 0
    is_like_converted = False
    if unit.shift and column.mean is not None and len(sample):
        is_like_converted = 2 * abs(sample.mean() - column.mean) < abs(unit.convert(sample.mean()) - column.mean)
    if is_below_freezing or is_like_converted or (unit.name.startswith("0.1") and (sample % 1).any()):
        raise InputError(
            "logs.previous_unit_mismatch",
            file=channel.table_name,
            column=channel.display_label,
            unit=unit.name,
            median=float(np.median(sample)),
            base_unit=unit.base,
            option=Option("units", unit.base, key=channel.name),
            alternative=Option("units", unit.name, key=channel.name),
        )


def _get_explicit_unit(channel: Channel, options: ReadOptions) -> Unit | None:
    return None if options.is_inherited("units", channel.name) else options.units.get(channel.name)
