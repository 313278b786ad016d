"""Notes and errors about how well the channels cover the grid, and whether their readings are plausible."""

import numpy as np

from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.logs.cleaning.grid import Grid, choose_step
from cloche.logs.columns.channel import Channel, estimate_step, group_channels, select_primary_channels
from cloche.logs.metadata import CleaningSummary
from cloche.logs.notes import Notes
from cloche.logs.timestamps import build_timestamp, format_step
from cloche.messages import Message, Option
from cloche.quantities import MEASURED_QUANTITIES, TARGETS, flag_impossible


def note_coarse_step(channels: list[Channel], grid: Grid, notes: Notes) -> None:
    """Note if the readings are too infrequent to fill the grid's rows."""
    sampled = [channel for channel in select_primary_channels(channels) if not channel.is_on_change]
    if (step_s := min((estimate_step(channel.seconds) for channel in sampled), default=0)) >= 1.5 * grid.step_s:
        message = Message(
            "logs.coarse_readings",
            file=sampled[0].table_name,
            reading_step=format_step(round(step_s)),
            grid_step=format_step(grid.step_s),
            option=Option("step"),
        )
        notes.add("coarse", message)


def note_tables_outside_grid(channels: list[Channel], grid: Grid, notes: Notes) -> None:
    sensors = [channel for channel in channels if not channel.is_switch]
    for table in group_channels(sensors, lambda channel: channel.table_name):
        if all(channel.seconds[0] > grid.end_s or channel.seconds[-1] < grid.start_s - DAY_S for channel in table):
            notes.add("no_overlap", Message("logs.no_overlap", file=table[0].table_name))


def note_early_stop(channels: list[Channel], grid: Grid, notes: Notes) -> None:
    """Note if a file has rows after its last indoor reading, as it does after a sensor failure."""
    primary = select_primary_channels(channels)
    table_names = {channel.table_name for channel in primary}
    in_primary_tables = (channel for channel in channels if channel.table_name in table_names)
    latest = max(in_primary_tables, key=lambda channel: channel.time_range[1])
    lag_s = latest.time_range[1] - grid.end_s
    # Within one step, the next reading is not due yet.
    if lag_s > grid.step_s and lag_s > choose_step(primary):
        last_reading, last_row = (build_timestamp(seconds, grid.zone) for seconds in (grid.end_s, latest.time_range[1]))
        message = Message("logs.early_stop", file=latest.table_name, last_reading=last_reading, last_row=last_row)
        notes.add("stops_early", message)


def reject_mostly_impossible(channels: list[Channel], summary: CleaningSummary) -> None:
    """Raise if most readings of a target are impossible, which indicates a wrong column or unit and not a fault."""
    for channel in channels:
        name = channel.column
        if name not in TARGETS or not summary.fault_counts.get(name, {}).get("impossible"):
            continue
        readings = channel.values[np.isfinite(channel.values) & (channel.values != 0)]
        impossible = readings[flag_impossible(name, readings)]
        if len(impossible) > len(readings) / 2 and len(np.unique(impossible)) > 5:
            raise InputError(
                "logs.mostly_impossible",
                file=channel.table_name,
                column=channel.display_label,
                example=float(np.median(impossible)),
                name=name,
                unit=MEASURED_QUANTITIES[name].unit,
                option=Option("units", "UNIT", key=name),
                alternative=Option("columns", "HEADER", key=name),
            )
