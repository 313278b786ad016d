"""Cleaning channels and resampling them into a log, with a summary of its faults and gaps."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from cloche.arrays import FloatArray
from cloche.durations import HOUR_S
from cloche.logs.cleaning.faults import clean_measurements
from cloche.logs.cleaning.grid import Bins, Grid
from cloche.logs.cleaning.probes import combine_probes, find_probe_range, mask_stuck_probes
from cloche.logs.columns.channel import Channel, estimate_step, select_primary_channels
from cloche.logs.metadata import CleaningSummary, DroppedRun, FaultKind, GapSummary
from cloche.logs.notes import Notes
from cloche.messages import Message
from cloche.quantities import MEASURED_QUANTITIES, TARGETS

_MAX_FILLED_STEP_S = 3 * HOUR_S


def resample_channels(channels: list[Channel], grid: Grid, notes: Notes) -> tuple[pd.DataFrame, CleaningSummary]:
    """Clean each channel, average it onto `grid`, and combine the probes of each column."""
    probes: dict[str, list[FloatArray]] = defaultdict(list)
    probe_bins: dict[str, list[Bins]] = defaultdict(list)
    fault_counts: dict[str, Counter[FaultKind]] = defaultdict(Counter)
    dropped_runs: dict[str, list[DroppedRun]] = defaultdict(list)
    bins_cache: dict[int, Bins] = {}  # The channels of a wide table share one array of times.
    log_end_s = max(int(channel.seconds[-1]) for channel in select_primary_channels(channels))
    for channel in channels:
        name = channel.column
        seconds, values, faults = clean_measurements(name, channel.seconds, channel.values, log_end_s)
        faults.counts["unreadable"] = channel.unreadable_count
        fault_counts[name] += +faults.counts
        dropped_runs[name] += faults.runs
        if id(channel.seconds) not in bins_cache:
            bins_cache[id(channel.seconds)] = grid.compute_bins(seconds)
        bins = bins_cache[id(channel.seconds)]
        average = grid.average_directions if name == "out_wind_direction" else grid.average_values
        means = average(bins, values)
        # Forecasts are scored against the targets, so those contain only measured values.
        probes[name].append(means if name in TARGETS else _fill_between_readings(means, channel, grid.step_s))
        probe_bins[name].append(bins)
    for name, series in probes.items():
        if len(series) > 1:
            if stuck_count := mask_stuck_probes(name, series, probe_bins[name], grid.step_s):
                fault_counts[name]["stuck"] += stuck_count
            notes.add("probes", Message("logs.probes_averaged", name=name, count=len(series)), len(series))
    names = [name for name in dict.fromkeys([*TARGETS, *MEASURED_QUANTITIES, *probes]) if name in probes]
    columns = {name: combine_probes(name, probes[name], grid.step_s) for name in names}
    index = grid.build_index()
    log = pd.DataFrame(np.stack(list(columns.values())).T, index, names, copy=False)
    gaps = {name: _summarize_gaps(columns[name], index) for name in names if name in MEASURED_QUANTITIES}
    return log, CleaningSummary(
        grid.step_s,
        grid.zone,
        gaps={name: summary for name, summary in gaps.items() if summary},
        fault_counts={name: counts for name, counts in fault_counts.items() if counts},
        dropped_runs={name: sorted(runs, key=lambda run: run.start_s) for name, runs in dropped_runs.items() if runs},
        probe_range=find_probe_range(probes.get("air_temp", []), index, grid.step_s),
    )


def _fill_between_readings(means: FloatArray, channel: Channel, grid_step_s: int) -> FloatArray:
    """Forward-fill a channel that is coarser than the grid, for one of its steps. Interpolation would look ahead."""
    if not np.isnan(means).any():
        return means
    channel_step_s = estimate_step(channel.drop_missing()[0])
    row_limit = int(np.ceil(channel_step_s / grid_step_s - 0.1)) - 1
    if row_limit < 1 or channel_step_s > _MAX_FILLED_STEP_S:
        return means
    return np.array(pd.Series(means).ffill(limit=row_limit), np.float64)


def _summarize_gaps(values: FloatArray, index: pd.DatetimeIndex) -> GapSummary | None:
    starts, ends = np.flatnonzero(np.diff(np.isnan(values), prepend=False, append=False)).reshape(-1, 2).T
    if not len(starts):
        return None
    longest = int(np.argmax(ends - starts))
    first_row, last_row = int(starts[longest]), int(ends[longest]) - 1
    return GapSummary(len(starts), int((ends - starts).sum()), (index[first_row], index[last_row]))
