"""Distinguishing sensor faults from real changes in the climate."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cloche.arrays import BoolArray, FloatArray, IntArray
from cloche.durations import DAY_S, HOUR_S
from cloche.logs.metadata import DroppedRun, FaultKind
from cloche.quantities import MEASURED_QUANTITIES, SENTINELS, Kind, Quantity, flag_impossible

_MAX_SPIKE_DURATION_S = 1800
_SPIKE_THRESHOLD_INTERVAL_S = 900
"""The longest interval between readings for which a quantity's `spike_threshold` applies unscaled."""
_LARGE_JUMP = 2.5
"""A jump of this many spike thresholds is a fault even if only one side is known, as for the last reading."""
_MAX_NEWEST_AGE_S = 3 * HOUR_S
_MAX_SPARED_S = DAY_S
_MAX_RUNS_PER_KIND = 3
_MIN_PLAUSIBLE_VALUE = -40
"""Failed temperature sensors report this or less, which no greenhouse in use reaches."""

type _Detector = Callable[[IntArray, FloatArray, Quantity], list[int]]


@dataclass
class Faults:
    """The readings that were dropped from one column."""

    counts: Counter[FaultKind] = field(default_factory=Counter)
    runs: list[DroppedRun] = field(default_factory=list)
    """The latest few of each kind, since pandas copies a log's `attrs` at every operation."""

    def add(self, kind: FaultKind, seconds: IntArray, values: FloatArray, rows: IntArray) -> None:
        """Record the readings at the sorted `rows` of a series."""
        self.counts[kind] += len(rows)
        starts = np.flatnonzero(np.diff(rows, prepend=-2) > 1)[-_MAX_RUNS_PER_KIND:]
        for run in np.split(rows, starts)[1:]:
            self.runs.append(DroppedRun(kind, values.item(run[0]), len(run), *seconds[run[[0, -1]]].tolist()))


class CleanedSeries(NamedTuple):
    seconds: IntArray
    values: FloatArray
    faults: Faults


def clean_measurements(name: str, seconds: IntArray, values: FloatArray, log_end_s: int | None) -> CleanedSeries:
    """Replace the faulty readings of column `name` with NaN, and average the readings that share a time.

    A target's plausible readings just before `log_end_s`, if it is given, are kept: they may be a real emergency.
    """
    seconds, values, faults = _mask_impossible(name, seconds, values)
    if quantity := MEASURED_QUANTITIES.get(name):
        values = _mask_sensor_failures(seconds, values, quantity, faults, log_end_s)
    return CleanedSeries(seconds, _clip_values(name, values), faults)


def clean_forecast(name: str, seconds: IntArray, values: FloatArray) -> CleanedSeries:
    """Like `clean_measurements`, but drop only impossible values, since a forecast may be constant for a day."""
    seconds, values, faults = _mask_impossible(name, seconds, values)
    return CleanedSeries(seconds, _clip_values(name, values), faults)


def find_stuck_probe_rows(probe: FloatArray, reference: FloatArray, quantity: Quantity, step_s: int) -> list[int]:
    """Return the grid rows in which `probe` is constant for an hour or more, while `reference` changes markedly."""
    if not len(rows := np.flatnonzero(~np.isnan(probe))):
        return []
    values, reference = probe[rows].round(6), reference[rows]  # Means of equal readings differ in their last bits.
    starts, ends = _find_runs(values)
    reference[starts] = np.nan  # A slower reference may still be following the probe's last change.
    reference_range = np.fmax.reduceat(reference, starts) - np.fmin.reduceat(reference, starts)
    is_long = (ends - starts > 2) & ((ends - starts - 1) * step_s >= HOUR_S)
    is_stuck = is_long & (reference_range > quantity.spike_threshold / 2) & ~_flag_steady(values[starts], quantity)
    return list(rows[_expand_ranges(starts[is_stuck] + 1, ends[is_stuck])])


def _mask_impossible(name: str, seconds: IntArray, values: FloatArray) -> CleanedSeries:
    """Replace impossible values with NaN, and then average the readings that share a time."""
    faults = Faults()
    if len(rows := np.flatnonzero(flag_impossible(name, values))):
        is_sentinel = np.isin(values[rows], SENTINELS) | (name not in MEASURED_QUANTITIES)
        faults.add("sentinel", seconds, values, rows[is_sentinel])
        faults.add("impossible", seconds, values, rows[~is_sentinel])
        values = values.copy()
        values[rows] = np.nan
    return CleanedSeries(*_average_duplicate_times(seconds, values), faults)


def _clip_values(name: str, values: FloatArray) -> FloatArray:
    quantity = MEASURED_QUANTITIES.get(name)
    return values.clip(*quantity.clip_range) if quantity and quantity.clip_range else values


def _mask_sensor_failures(
    seconds: IntArray, values: FloatArray, quantity: Quantity, faults: Faults, log_end_s: int | None
) -> FloatArray:
    """Mask readings that are in range but inconsistent with their neighbors, and add them to `faults`."""
    is_valid = ~np.isnan(values)
    times, readings = (seconds, values) if is_valid.all() else (seconds[is_valid], values[is_valid])
    detectors: list[tuple[FaultKind, _Detector]] = [("stuck", _find_stuck_readings)]
    if _has_jump(readings, quantity.spike_threshold):
        detectors = [("sentinel", _find_resets), ("spike", _find_spikes), *detectors]
    for kind, find_faults in detectors:
        rows = find_faults(times, readings, quantity) if len(readings) > 2 else []
        if rows := _spare_newest_rows(rows, times, readings, quantity, log_end_s):
            faults.add(kind, times, readings, np.unique(rows))
            is_valid[np.flatnonzero(is_valid)[rows]] = False
            values, times, readings = np.where(is_valid, values, np.nan), seconds[is_valid], values[is_valid]
    return values


def _spare_newest_rows(
    rows: list[int], seconds: IntArray, values: FloatArray, quantity: Quantity, log_end_s: int | None
) -> list[int]:
    """Remove from the faulty `rows` the run that ends the log. No later reading can yet tell a fault from a failure."""
    if log_end_s is None or not rows or quantity.kind is not Kind.TARGET or max(rows) < len(values) - 1:
        return rows
    first_row = int(np.setdiff1d(np.arange(len(values)), rows).max(initial=-1)) + 1
    is_newest = log_end_s - seconds[-1] <= _MAX_NEWEST_AGE_S and seconds[-1] - seconds[first_row] < _MAX_SPARED_S
    is_plausible = values[-1] > _MIN_PLAUSIBLE_VALUE
    return [row for row in rows if row < first_row] if is_newest and is_plausible else rows


def _has_jump(values: FloatArray, threshold: float) -> bool:
    if not np.isfinite(threshold):
        return False
    deltas = np.diff(values)
    return bool(deltas.max(initial=0) > threshold or deltas.min(initial=0) < -threshold)


def _average_duplicate_times(seconds: IntArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    is_new_time = seconds[1:] != seconds[:-1]
    if is_new_time.all():
        return seconds, values
    starts, is_valid = np.flatnonzero(np.r_[True, is_new_time]), ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(np.where(is_valid, values, 0), starts) / np.add.reduceat(is_valid, starts)
    return seconds[starts], means


def _find_runs(values: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the start and the exclusive end of each run of equal values."""
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return np.r_[0, changes], np.r_[changes, len(values)]


def _expand_ranges(starts: IntArray, ends: IntArray) -> list[int]:
    return [row for start, end in zip(starts.tolist(), ends.tolist(), strict=True) for row in range(start, end)]


def _flag_steady(values: FloatArray, quantity: Quantity) -> BoolArray:
    return (values >= quantity.steady_range[0]) & (values <= quantity.steady_range[1])


def _find_resets(seconds: IntArray, values: FloatArray, quantity: Quantity) -> list[int]:
    """Return the rows of a failed sensor's fixed output, which the preceding jump distinguishes from real weather.

    That is one of the quantity's `reset_values`, or any value that follows a large jump and then repeats exactly.
    """
    starts, ends = _find_runs(values)
    neighbors = np.where(starts > 0, starts - 1, ends.clip(max=len(values) - 1))
    hours = np.abs(seconds[starts] - seconds[neighbors]) / HOUR_S
    thresholds = quantity.spike_threshold * np.where(starts > 0, np.sqrt(hours.clip(1, 9)), 1)
    levels = values[starts]
    jump_sizes = np.abs(levels - values[neighbors]) / thresholds
    # The valid readings after a fault also follow a jump, but one that returns to the previous level.
    is_new_level = np.r_[False, False, np.abs(levels[2:] - levels[:-2]) > thresholds[2:]]
    is_frozen = (ends - starts > 3) & (jump_sizes > _LARGE_JUMP) & is_new_level & ~_flag_steady(levels, quantity)
    is_reset = is_frozen | (np.isin(levels, quantity.reset_values) & (jump_sizes > 1))
    return _expand_ranges(starts[is_reset], ends[is_reset])


def _find_spikes(seconds: IntArray, values: FloatArray, quantity: Quantity) -> list[int]:
    """Return the rows between a jump and its immediate reversal. A change that persists is real."""
    deltas = np.diff(values)
    jumps = np.flatnonzero(np.abs(deltas) > quantity.spike_threshold)
    # The plausible change grows with the square root of the interval between readings.
    intervals = ((seconds[jumps + 1] - seconds[jumps]) / _SPIKE_THRESHOLD_INTERVAL_S).clip(1, 16)
    jump_sizes = np.abs(deltas[jumps]) / quantity.spike_threshold / np.sqrt(intervals)
    jumps, jump_sizes = jumps[jump_sizes > 1], jump_sizes[jump_sizes > 1]
    if not len(jumps):
        return []
    onsets, reversals = jumps[:-1], jumps[1:]
    is_large = np.minimum(jump_sizes[:-1], jump_sizes[1:]) > _LARGE_JUMP
    heights = np.minimum(np.abs(deltas[onsets]), np.abs(deltas[reversals]))
    noise = np.abs(deltas)
    noise[jumps] = 0
    adjacent_noise = np.maximum(noise[(onsets - 1).clip(0)], noise[(reversals + 1).clip(max=len(deltas) - 1)])
    is_reversed = deltas[onsets] * deltas[reversals] < 0
    returns_to_level = is_reversed & (np.abs(values[reversals + 1] - values[onsets]) < heights / 2)
    is_short = (reversals - onsets <= 3) & (seconds[reversals] - seconds[onsets + 1] < _MAX_SPIKE_DURATION_S)
    is_isolated = (reversals - onsets == 1) & ((4 * adjacent_noise < heights) | is_large)
    is_spike = returns_to_level & ((is_short & is_large) | is_isolated)
    starts_with_spike = bool(
        jumps[0] == 0 and jump_sizes[0] > _LARGE_JUMP and abs(values[1] - np.median(values[:9])) < abs(deltas[0]) / 2
    )
    # The valid readings between two spikes also lie between opposite jumps, so a reversal cannot be the next onset.
    spikes: list[int] = []
    for index in np.flatnonzero(is_spike).tolist():
        if index != (spikes[-1] + 1 if spikes else 0 if starts_with_spike else -1):
            spikes.append(index)
    rows = [0] * starts_with_spike + _expand_ranges(onsets[spikes] + 1, reversals[spikes] + 1)
    last_delta = len(deltas) - 1
    ends_with_jump = jumps[-1] == last_delta and jump_sizes[-1] > _LARGE_JUMP and seconds[-1] - seconds[-2] <= HOUR_S
    if ends_with_jump and last_delta not in rows[-1:]:
        rows.append(len(values) - 1)
    return rows


def _find_stuck_readings(seconds: IntArray, values: FloatArray, quantity: Quantity) -> list[int]:
    """Return the rows that repeat a reading for hours, in a series that otherwise varies."""
    is_constant = values[1:] == values[:-1]
    for shift in (1, 2, 3):
        is_constant = is_constant[shift:] & is_constant[:-shift]
    # `is_constant` now flags each reading that equals the next seven.
    starts, ends = np.flatnonzero(np.diff(is_constant, prepend=False, append=False)).reshape(-1, 2).T
    ends = ends + 7
    hours = (seconds[ends - 1] - seconds[starts]) / HOUR_S
    is_long = (hours >= quantity.stuck_hours - 0.5) & ~_flag_steady(values[starts], quantity)
    if not is_long.any() or len(levels := values[_find_runs(values)[0]]) < 3:
        return []
    # A sensor with a resolution of 1 °C can report one value all night in a heated greenhouse.
    resolution = np.quantile(np.abs(np.diff(levels)), 0.1)
    is_coarse = resolution >= quantity.spike_threshold / 30 or len(levels) < len(values) / 8
    min_duration_s = HOUR_S * (20 if is_coarse else quantity.stuck_hours - 0.5)
    return [
        row
        for start, end in zip(starts[is_long], ends[is_long], strict=True)
        if np.minimum(np.diff(seconds[start:end]), 2 * HOUR_S).sum() >= min_duration_s
        for row in range(start + 1, end)
    ]
