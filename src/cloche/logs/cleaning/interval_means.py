"""Readings that are the mean of the interval before their timestamp. Held forward, they would be an interval late."""

from dataclasses import replace

import numpy as np

from cloche.durations import HOUR_S
from cloche.logs.cleaning.grid import Grid
from cloche.logs.columns.channel import Channel, estimate_step
from cloche.logs.vocabulary.headers import parse_header
from cloche.quantities import MEASURED_QUANTITIES

_MAX_INTERVAL_S = 3 * HOUR_S
_MIN_STATISTIC_COUNT = 3


def is_interval_mean(channel: Channel) -> bool:
    """Return whether the label of `channel` names a mean over the preceding interval."""
    tags = parse_header(channel.label).tags
    return "lagging" in tags and "instant" not in tags


def spread_interval_means(channels: list[Channel], grid: Grid) -> list[Channel]:
    """Return `channels` with each interval mean repeated at the grid's step over the interval that it covers."""
    return [_spread_means(channel, grid.step_s) for channel in channels]


def _spread_means(channel: Channel, step_s: int) -> Channel:
    if is_interval_mean(channel):
        mean_count, interval_s = len(channel.seconds), int(estimate_step(channel.seconds))
    else:
        mean_count, interval_s = _count_hourly_statistics(channel), HOUR_S
    if not mean_count or not step_s < interval_s <= _MAX_INTERVAL_S:
        return channel
    offsets, times = np.arange(step_s, interval_s, step_s), channel.seconds[:mean_count]
    seconds = [channel.seconds, np.subtract.outer(times, offsets).ravel()]
    values = [channel.values, np.repeat(channel.values[:mean_count], len(offsets))]
    if not channel.is_on_change:
        # Until the next mean is due, the last one is the best estimate.
        seconds.append(times[-1] + offsets)
        values.append(np.full(len(offsets), channel.values[-1]))
    order = np.argsort(all_seconds := np.concatenate(seconds), kind="stable")
    return replace(channel, seconds=all_seconds[order], values=np.concatenate(values)[order])


def _count_hourly_statistics(channel: Channel) -> int:
    """Count the leading rows of an on-change sensor that are exactly on the hour.

    Home Assistant replaces old states with hourly means, which it stamps at the hour's end and does not mark.
    """
    if not channel.is_on_change or channel.is_switch or channel.name not in MEASURED_QUANTITIES:
        return 0
    count = int(np.argmin(np.r_[channel.seconds % HOUR_S == 0, False]))
    return count if count >= _MIN_STATISTIC_COUNT and estimate_step(channel.seconds[:count]) == HOUR_S else 0
