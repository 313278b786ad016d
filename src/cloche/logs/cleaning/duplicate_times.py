"""Rows of one channel that share a time: either one sensor's, to be averaged, or those of several sensors."""

import numpy as np

from cloche.arrays import FloatArray
from cloche.durations import HOUR_S
from cloche.errors import InputError
from cloche.logs.columns.channel import SAMPLE_SIZE, Channel, estimate_step
from cloche.logs.notes import Notes
from cloche.messages import Message
from cloche.quantities import MEASURED_QUANTITIES


def check_single_series(channel: Channel, notes: Notes) -> None:
    """Raise if `channel` clearly mixes several sensors, and otherwise note its duplicate times."""
    threshold = MEASURED_QUANTITIES[channel.name].spike_threshold
    is_duplicate = channel.seconds[1:] == channel.seconds[:-1]
    differences = np.abs(np.diff(channel.values)[is_duplicate]) if is_duplicate.any() else np.zeros(0)
    differences = differences[~np.isnan(differences)]
    count = len(differences)
    # One sensor that is sampled faster than its timestamps changes as much between timestamps as within one.
    has_offset = count > max(12, 0.3 * len(channel.values)) and np.median(differences) > np.clip(
        3 * _compute_median_change(channel.values, lag=2), 0.02 * threshold, 0.2 * threshold
    )
    if has_offset or _is_interleaved(channel, threshold):
        raise InputError("logs.mixed_series", file=channel.table_name, column=channel.display_label)
    is_noted = any(
        note.kind.startswith("repeated") and note.message.parameters["file"] == channel.table_name for note in notes
    )
    if count and not is_noted:
        notes.add("repeated_times", Message("logs.duplicate_times", file=channel.table_name, count=count), count)


def _compute_median_change(values: FloatArray, lag: int) -> float:
    stride = len(values) // SAMPLE_SIZE | 1
    changes = np.abs(values[lag::stride] - values[:-lag:stride])
    return float(np.nanmedian(changes)) if np.isfinite(changes).any() else 0


def _is_interleaved(channel: Channel, spike_threshold: float) -> bool:
    """Return whether the readings alternate, as when several sensors write to one column in rotation."""
    if len(channel.values) < 100 or estimate_step(channel.seconds) > HOUR_S / 2:
        return False
    if (adjacent_change := _compute_median_change(channel.values, lag=1)) < 0.15 * spike_threshold:
        return False
    return any(0 < 4 * _compute_median_change(channel.values, lag) < adjacent_change for lag in range(2, 9))
