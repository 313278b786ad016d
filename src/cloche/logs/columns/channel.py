"""The `Channel` type, which every later stage operates on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np

from cloche.arrays import FloatArray, IntArray
from cloche.logs.metadata import NamingReason
from cloche.logs.vocabulary.units import Unit
from cloche.messages import Message
from cloche.quantities import SENTINELS, TARGETS

PROBE_SEPARATOR = "@"
"""Separates a column's name from a probe's identifier in `Channel.name`, until the probes are averaged."""
SAMPLE_SIZE = 5000
"""The approximate number of readings that a statistic of a long channel is estimated from."""

_MAX_LISTED_CHANNELS = 12


@dataclass(eq=False)
class Channel:
    """The readings of one sensor or device in chronological order, with NaN where a row has none."""

    table_name: str
    label: str
    """The source header. In a long table, the values of the key columns."""
    seconds: IntArray
    values: FloatArray
    column_number: int | None = None
    """The source column, counted from 1. None for a series of a long table."""
    unit: Unit | None = None
    """The source unit. It stays unchanged when `values` are converted."""
    house: str | None = None
    is_switch: bool = False
    unreadable_count: int = 0
    is_on_change: bool = False
    """Whether a row is logged only on a change, so that each value is valid until the next."""
    description: str | None = None
    """What `label` means, if its own words would mislead, as those of a device's name do."""
    key_values: dict[str, str] = field(default_factory=dict)
    """By header, the categories of the columns that may identify its greenhouse."""
    issue_seconds: IntArray | None = None
    """In a weather forecast, the time at which each row was issued."""
    name: str = ""
    reason: NamingReason | None = None

    @property
    def column(self) -> str:
        """The log's column that this channel contributes to, alone or with other probes."""
        return self.name.partition(PROBE_SEPARATOR)[0]

    @property
    def time_range(self) -> tuple[int, int]:
        return self.seconds.item(0), self.seconds.item(-1)

    @property
    def display_label(self) -> str:
        return self.label or f"column {self.column_number}"

    def drop_missing(self) -> tuple[IntArray, FloatArray]:
        """Return the times and values of the rows that have a reading."""
        is_missing = np.isnan(self.values)
        if is_missing.any():
            return self.seconds[~is_missing], self.values[~is_missing]
        return self.seconds, self.values

    def sample_values(self) -> FloatArray:
        """Return a sample of the readings, without zeros and sentinels."""
        values = self.values[:: max(1, len(self.values) // SAMPLE_SIZE)]
        return values.compress(np.isfinite(values) & (values != 0) & ~np.isin(values, SENTINELS))


def group_channels(channels: list[Channel], key: Callable[[Channel], Hashable]) -> list[list[Channel]]:
    """Group `channels` by `key`, in order of first occurrence."""
    groups = defaultdict(list)
    for channel in channels:
        groups[key(channel)].append(channel)
    return list(groups.values())


def estimate_step(seconds: IntArray) -> float:
    """Return the typical sampling interval in seconds, or 0. It is a low quantile, since gaps lengthen intervals."""
    stride = max(1, len(seconds) // SAMPLE_SIZE)
    steps = seconds[1::stride] - seconds[:-1:stride]
    steps = steps[steps > 0]
    return float(np.quantile(steps, 0.35, method="higher")) if len(steps) else 0


def are_concurrent(earlier: tuple[int, int], later: tuple[int, int]) -> bool:
    """Return whether the time range `earlier` overlaps more than half of `later`."""
    return 2 * (min(earlier[1], later[1]) - later[0]) > later[1] - later[0]


def select_primary_channels(channels: list[Channel]) -> list[Channel]:
    """Return the channels that determine the log's period and step: indoor ones, not weather or operation logs."""
    indoor_tables, outdoor_tables = (
        {channel.table_name for channel in channels if channel.column == name} for name in ("air_temp", "out_temp")
    )
    weather_tables = outdoor_tables - indoor_tables if indoor_tables else set()
    targets = [
        channel for channel in channels if channel.column in TARGETS and channel.table_name not in weather_tables
    ]
    indoor = [channel for channel in channels if not channel.name.startswith("out_")]
    return targets or [channel for channel in indoor if not channel.is_on_change] or indoor or channels


def list_table_names(channels: list[Channel]) -> list[str]:
    return list(dict.fromkeys(channel.table_name for channel in channels))


def describe_channels(channels: list[Channel]) -> list[str | Message] | Message:
    """Return a message parameter that lists the labels of `channels`, with column numbers for duplicate labels."""
    label_counts = Counter((channel.table_name, channel.house, channel.label) for channel in channels)

    def describe_channel(channel: Channel) -> str | Message:
        if not channel.label:
            return Message("logs.column_number", number=channel.column_number)
        if channel.column_number and label_counts[channel.table_name, channel.house, channel.label] > 1:
            return Message("logs.numbered_label", label=channel.label[:60], number=channel.column_number)
        return repr(channel.label[:60])

    items = list(dict.fromkeys(map(describe_channel, channels)))
    if len(items) <= _MAX_LISTED_CHANNELS:
        return items
    return Message("logs.truncated_list", items=items[:_MAX_LISTED_CHANNELS], count=len(items) - _MAX_LISTED_CHANNELS)
