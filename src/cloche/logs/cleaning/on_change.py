"""Forward-filling channels that are logged only on a change, as in operation logs and Home Assistant exports."""

from dataclasses import replace

import numpy as np

from cloche.arrays import FloatArray, IntArray
from cloche.logs.cleaning.grid import Grid
from cloche.logs.columns.channel import Channel, group_channels


def forward_fill_channels(channels: list[Channel], grid: Grid) -> list[Channel]:
    """Return `channels` with those that are logged on change filled in at the grid's times. Drop the empty ones."""
    tables = group_channels(channels, lambda channel: channel.table_name)
    table_ends = {table[0].table_name: max(channel.seconds[-1] for channel in table) for table in tables}
    grid_times, filled = grid.seconds, []
    for channel in channels:
        if channel.is_on_change and channel.is_switch:
            channel = _fill_switch(channel, grid_times, grid.step_s)
        elif channel.is_on_change:
            # A switch keeps its last state, but a sensor's value is known only until its table ends.
            is_known = grid_times < table_ends[channel.table_name] + grid.step_s
            channel = _fill_sensor(channel, grid_times[is_known], grid.step_s)
        if len(channel.seconds):
            filled.append(channel)
    return filled


def _fill_switch(channel: Channel, times: IntArray, step_s: int) -> Channel:
    times, latest_rows = _find_latest_rows(channel, times)
    duty_cycle = _compute_duty_cycle(channel, times, step_s)
    values = np.where(np.isnan(duty_cycle), channel.values[latest_rows], duty_cycle)
    return replace(channel, seconds=times, values=values, is_on_change=False)


def _fill_sensor(channel: Channel, times: IntArray, step_s: int) -> Channel:
    """Insert the latest value at each of `times` that has no reading in the preceding step."""
    times, latest_rows = _find_latest_rows(channel, times)
    is_empty = channel.seconds[latest_rows] <= times - step_s
    seconds = np.concatenate([channel.seconds, times[is_empty]])
    values = np.concatenate([channel.values, channel.values[latest_rows[is_empty]]])
    order = np.argsort(seconds, kind="stable")
    return replace(channel, seconds=seconds[order], values=values[order], is_on_change=False)


def _find_latest_rows(channel: Channel, times: IntArray) -> tuple[IntArray, IntArray]:
    """Return `times` from the channel's first row onward, and the channel's latest row at each."""
    times = times[times >= channel.seconds[0]]
    return times, np.searchsorted(channel.seconds, times, side="right") - 1


def _compute_duty_cycle(channel: Channel, times: IntArray, step_s: int) -> FloatArray:
    """Return the time-weighted mean state in the step before each of `times`, over the time that it is known."""
    edges = np.r_[channel.seconds, max(channel.seconds[-1], times.max(initial=0)) + 1]

    def integrate_steps(levels: FloatArray) -> FloatArray:
        cumulative = np.r_[0, np.cumsum(levels * np.diff(edges))]
        return np.interp(times, edges, cumulative) - np.interp(times - step_s, edges, cumulative)

    known_s = integrate_steps((~np.isnan(channel.values)).astype(float))
    return integrate_steps(np.nan_to_num(channel.values)) / np.where(known_s > 0, known_s, np.nan)
