"""Reading a weather forecast from files. Its units need not be those of the log that it is for."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cloche.durations import HOUR_S
from cloche.errors import InputError
from cloche.logs.cleaning.faults import clean_forecast
from cloche.logs.cleaning.interval_means import is_interval_mean
from cloche.logs.columns.channel import Channel, describe_channels, estimate_step, group_channels, list_table_names
from cloche.logs.files.sources import Sources, get_file_name, list_sources, load_tables
from cloche.logs.files.table import NoTimeOfDayError
from cloche.logs.metadata import PreviousLog
from cloche.logs.notes import Notes
from cloche.logs.options import InputKind, ReadOptions
from cloche.logs.pipeline import build_irregular_frame, extract_channels
from cloche.logs.vocabulary.headers import parse_header
from cloche.logs.vocabulary.units import UNITS, Unit
from cloche.messages import Message, Option
from cloche.quantities import MEASURED_QUANTITIES, SENTINELS, Kind, list_names
from cloche.weather.daily_files import read_daily_weather

_WEATHER_NAMES = list_names(Kind.WEATHER)
_STRUCTURAL_REASONS = ("time", "other_time", "key", "unit", "packed", "counter", "empty")
_CELSIUS, _FAHRENHEIT = UNITS["°C"], UNITS["°F"]
_MAX_FORECAST_ERROR_C = 15
"""A forecast that differs from the log's outdoor reading for the same time by more than this is on another scale."""
_MAX_READING_AGE_S = 3 * HOUR_S
"""An outdoor reading that precedes the forecast by more than this can confirm a scale, but not change it."""


def read_weather(paths: Sources, *, log: pd.DataFrame | None = None, **options: Any) -> pd.DataFrame:
    """Read a weather forecast as `out_*` columns at its original timestamps. `options` are the keywords of `read`.

    A header that states no location means outdoors. A mean over the interval before its timestamp, such as
    Open-Meteo's `shortwave_radiation`, is moved to the middle of that interval, where the other columns are NaN.
    A file of daily lows and highs becomes an hourly `out_temp`.

    Args:
        log: The log that the forecast is for. It supplies the zone, the date order, and units that the file omits.
    """
    if log is None:
        read_options, resolve_units = ReadOptions.from_keywords(**options), None
    else:
        previous_log = PreviousLog.from_attrs(log.attrs)
        defaults = {keyword: previous_log.options.get(keyword) for keyword in ("timezone", "date_order")}
        read_options = replace(ReadOptions.from_keywords(**defaults | options), prefer_utc=log.index[0].tz is not None)
        resolve_units = partial(_resolve_units, log, previous_log)
    read_options = replace(read_options, input_kind=InputKind.WEATHER)
    sources, notes = list_sources(paths), Notes()
    log_scale = _CELSIUS if log is None else _get_log_scale(PreviousLog.from_attrs(log.attrs))
    if len(sources) == 1 and (daily := read_daily_weather(sources[0], log, log_scale, read_options)) is not None:
        return daily
    try:
        extraction = extract_channels(load_tables(sources, read_options, notes), read_options, notes, resolve_units)
    except NoTimeOfDayError as error:
        raise InputError("logs.daily_weather", files=list(map(get_file_name, sources))) from error
    weather_channels = [channel for channel in extraction.channels if channel.name in _WEATHER_NAMES]
    if not weather_channels:
        file, columns = extraction.channels[0].table_name, describe_channels(extraction.channels)
        raise InputError("logs.no_weather_columns", file=file, columns=columns)
    channels: dict[str, Channel] = {}
    for same_sensor in group_channels(
        weather_channels, lambda channel: (channel.name, parse_header(channel.label).probe_id)
    ):
        if (name := same_sensor[0].name) not in channels:
            channels[name] = _clean_channel(_select_newest_issue(same_sensor, notes))
    notes.log_messages()
    weather = build_irregular_frame(list(channels.values()), extraction.zone)
    weather.attrs["ignored_columns"] = [
        column.source
        for column in extraction.columns
        if column.name not in _WEATHER_NAMES and column.reason not in _STRUCTURAL_REASONS
    ]
    return weather


def _select_newest_issue(channels: list[Channel], notes: Notes) -> Channel:
    """Combine the `channels` of one quantity. An issue replaces the older ones over the period that it covers."""
    rows = pd.concat(
        pd.DataFrame({"seconds": channel.seconds, "value": channel.values, "issue": channel.issue_seconds})
        for channel in channels
    ).dropna()
    rows = rows.drop_duplicates().sort_values("seconds", kind="stable")
    file_names, column = list_table_names(channels), channels[0].display_label
    # One time may repeat when the clocks go back.
    if rows.duplicated(["issue", "seconds"]).sum() > 1:
        raise InputError("logs.ambiguous_issues", files=file_names, column=column)
    if len(channels) > 1 or rows.duplicated("seconds").any():
        seconds, issues, is_replaced = rows["seconds"].to_numpy(), rows["issue"].to_numpy(), np.zeros(len(rows), bool)
        periods = rows.groupby("issue")["seconds"].agg(["min", "max"])
        for issue, start, end in periods.itertuples():
            period = slice(*np.searchsorted(seconds, [start, end + 1]))
            is_replaced[period] |= issues[period] < issue
        if is_replaced.any():
            notes.add("repeated_times", Message("logs.newest_issue", file=", ".join(file_names)))
        rows = rows[~is_replaced]
    return replace(channels[0], seconds=rows["seconds"].to_numpy(), values=rows["value"].to_numpy())


def _clean_channel(channel: Channel) -> Channel:
    """Drop impossible values, and center the timestamps of interval means."""
    seconds, values, _ = clean_forecast(channel.name, channel.seconds, channel.values)
    lag_s = int(estimate_step(seconds) // 2) if is_interval_mean(channel) else 0
    return replace(channel, seconds=seconds - lag_s, values=values)


def _get_log_scale(previous_log: PreviousLog) -> Unit:
    """Return the temperature unit of the files that the log was read from."""
    option_units = ReadOptions.from_keywords(units=previous_log.options.get("units")).units
    source_units = {column.name: column.source_unit for column in previous_log.columns if column.source_unit}
    return source_units.get("out_temp") or option_units.get("out_temp") or source_units.get("air_temp", _CELSIUS)


def _resolve_units(log: pd.DataFrame, previous_log: PreviousLog, channels: list[Channel], notes: Notes) -> None:
    """Set the unit of those `channels` that have none, where `log` determines it. Raise where it is ambiguous."""
    option_units = ReadOptions.from_keywords(units=previous_log.options.get("units")).units
    source_units = {column.name: column.source_unit for column in previous_log.columns if column.source_unit}
    log_scale = _get_log_scale(previous_log)
    default_scale = option_units.get("out_temp", _CELSIUS)
    temperatures = [channel for channel in channels if channel.name == "out_temp"]
    for channel in temperatures:
        channel.unit = channel.unit or _infer_scale(channel, log, default_scale, log_scale, notes)
    scale = (temperatures[0].unit or _CELSIUS) if temperatures else log_scale
    for channel in channels:
        # A file in °F is rarely metric in its other columns.
        log_unit = option_units.get(channel.name) or (source_units.get(channel.name) if scale == _FAHRENHEIT else None)
        if log_unit and channel.unit is None and channel.name != "out_temp" and channel.name in MEASURED_QUANTITIES:
            channel.unit = _infer_other_unit(channel, log_unit, scale, log_scale)


def _infer_scale(channel: Channel, log: pd.DataFrame, default: Unit, log_scale: Unit, notes: Notes) -> Unit | None:
    """Return the scale on which a forecast matches the log's last outdoor temperature.

    None leaves the decision to the range of the forecast's values.
    """
    measured = log["out_temp"].dropna() if "out_temp" in log else pd.Series()
    is_valid = np.isfinite(channel.values) & ~np.isin(channel.values, SENTINELS)
    if measured.empty or not is_valid.any():
        if log_scale == _CELSIUS:
            return None
        raise _build_ambiguity_error(channel, Message("logs.no_outdoor_reading"), "°C", "°F")
    reading_time_s, reading = measured.index[-1].timestamp(), float(measured.iloc[-1])
    seconds = channel.seconds[is_valid]
    forecast = np.interp(reading_time_s, seconds, channel.values[is_valid])
    errors = {unit: abs(unit.convert(forecast) - reading) for unit in (default, _CELSIUS, _FAHRENHEIT)}
    best, second_best, *_ = sorted(errors, key=errors.__getitem__)
    may_be_kelvin = forecast > 200
    if log_scale == _CELSIUS and (errors[_CELSIUS] <= _MAX_FORECAST_ERROR_C or best == _CELSIUS or may_be_kelvin):
        return None
    is_recent = seconds[0] - _MAX_READING_AGE_S <= reading_time_s <= seconds[-1]
    if best == default and (errors[best] <= _MAX_FORECAST_ERROR_C if is_recent else best == log_scale):
        return best
    if is_recent and errors[best] <= min(_MAX_FORECAST_ERROR_C, errors[second_best] / 2):
        message = Message("logs.unit_from_log", file=channel.table_name, column=channel.display_label, unit=best.name)
        notes.add("assumed_unit", message)
        return best
    reason = Message("logs.outdoor_reading_mismatch", value=float(forecast), reading=reading, option=Option("units"))
    raise _build_ambiguity_error(channel, reason, "°C", "°F")


def _infer_other_unit(channel: Channel, log_unit: Unit, scale: Unit, log_scale: Unit) -> Unit | None:
    """Return `log_unit` if the forecast follows the log's conventions, and None if it is in cloche's units."""
    base_unit = MEASURED_QUANTITIES[channel.name].unit
    if log_unit.name == base_unit:
        return log_unit if scale == log_scale else None
    if channel.name == "out_rh":
        return log_unit if np.nanmedian(channel.values) > 105 else None  # The magnitude shows a humidity's unit.
    is_canonical = channel.label in MEASURED_QUANTITIES and scale == _CELSIUS
    if scale == log_scale and not is_canonical:
        return log_unit
    if scale != log_scale and is_canonical:
        return None
    raise _build_ambiguity_error(channel, Message("logs.log_has_unit", unit=log_unit.name), base_unit, log_unit.name)


def _build_ambiguity_error(channel: Channel, reason: Message, unit: str, other_unit: str) -> InputError:
    return InputError(
        "logs.ambiguous_weather_unit",
        file=channel.table_name,
        column=channel.display_label,
        reason=reason,
        header=f"{channel.label} ({unit})",
        other_header=f"{channel.label} ({other_unit})",
    )
