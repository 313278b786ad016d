"""Dropping rows that are dated far from the rest of a log, as after a clock reset or a typing error."""

from dataclasses import replace
from datetime import tzinfo

import numpy as np

from cloche.arrays import BoolArray, IntArray
from cloche.durations import DAY_S
from cloche.logs.columns.channel import Channel, select_primary_channels
from cloche.logs.notes import Notes
from cloche.logs.timestamps import build_timestamp
from cloche.messages import Message

_YEAR_2001_S = 978_307_200
"""After a power loss, a clock restarts in 1970, 1980 or 2000."""
_MIN_SEGMENT_GAP_S = 25 * DAY_S


def drop_outlier_dates(channels: list[Channel], zone: tzinfo | None, notes: Notes) -> list[Channel]:
    # Only the primary tables matter, since the others are cropped to the grid.
    table_names = {channel.table_name for channel in select_primary_channels(channels)}
    # The channels of a wide table share one array of times, and must still share one afterwards.
    timelines = {id(channel.seconds): channel.seconds for channel in channels if channel.table_name in table_names}
    arrays = list(timelines.values())
    seconds = arrays[0] if len(arrays) == 1 else np.sort(np.concatenate(arrays), kind="stable")
    boundaries = np.flatnonzero(np.diff(seconds) > _MIN_SEGMENT_GAP_S) + 1
    if not len(boundaries):
        return channels
    starts, ends = np.r_[0, boundaries], np.r_[boundaries, len(seconds)]
    first_times, last_times = seconds[starts], seconds[ends - 1]
    sizes = np.add.reduceat(np.r_[1, np.diff(seconds) > 0], starts)
    is_kept = _select_segments(first_times, last_times, sizes)
    if is_kept.all():
        return channels
    count, example = int(sizes[~is_kept].sum()), build_timestamp(first_times[~is_kept][0], zone)
    notes.add("stray_times", Message("logs.outlier_dates", count=count, example=example), count)
    masks = {key: is_kept[np.searchsorted(first_times, times, side="right") - 1] for key, times in timelines.items()}
    kept_times = {key: times[masks[key]] for key, times in timelines.items()}
    filtered = (
        _select_rows(channel, kept_times[id(channel.seconds)], masks[id(channel.seconds)])
        if channel.table_name in table_names
        else channel
        for channel in channels
    )
    return [channel for channel in filtered if len(channel.seconds)]


def _select_rows(channel: Channel, seconds: IntArray, mask: BoolArray) -> Channel:
    issue_seconds = None if channel.issue_seconds is None else channel.issue_seconds[mask]
    return replace(channel, seconds=seconds, values=channel.values[mask], issue_seconds=issue_seconds)


def _select_segments(first_times: IntArray, last_times: IntArray, sizes: IntArray) -> BoolArray:
    """Flag the main segment of rows, and the others that are large enough and near enough to be real."""
    main = int(np.argmax(np.where(first_times > _YEAR_2001_S, sizes, sizes / 50)))
    is_kept: BoolArray = np.arange(len(sizes)) == main
    for indices in (range(main + 1, len(sizes)), range(main - 1, -1, -1)):
        nearest = main
        for index in indices:
            gap_s = max(first_times[index] - last_times[nearest], first_times[nearest] - last_times[index])
            is_small = 20 * sizes[index] < sizes[main] and last_times[index] - first_times[index] < 2 * DAY_S
            is_outlier = sizes[index] <= 2 < sizes[main] or (is_small and gap_s > 300 * DAY_S) or gap_s >= 3650 * DAY_S
            if not is_outlier:
                is_kept[index], nearest = True, index
    return is_kept
