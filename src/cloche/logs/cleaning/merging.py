"""Merging the channels of all files into one channel for each sensor."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cloche.arrays import FloatArray, IntArray
from cloche.errors import InputError
from cloche.logs.cleaning.duplicate_times import check_single_series
from cloche.logs.cleaning.faults import clean_measurements
from cloche.logs.columns.channel import (
    PROBE_SEPARATOR,
    SAMPLE_SIZE,
    Channel,
    are_concurrent,
    describe_channels,
    estimate_step,
    group_channels,
)
from cloche.logs.notes import Notes
from cloche.logs.options import InputKind
from cloche.logs.vocabulary.headers import parse_header
from cloche.messages import Message, Option
from cloche.quantities import MEASURED_QUANTITIES, TARGETS

# The largest typical differences between two channels, as fractions of the quantity's spike threshold.
_SAME_SENSOR_TOLERANCE = 0.1
_SAME_HOUSE_TOLERANCE = 0.8


def merge_channels(channels: list[Channel], input_kind: InputKind, notes: Notes) -> list[Channel]:
    """Return one channel for each column or probe, with its periods concatenated."""
    is_batch = input_kind is InputKind.LIVE_BATCH
    merged = []
    for same_name in group_channels(channels, lambda channel: channel.name):
        for name, segments in _group_by_probe(same_name, input_kind).items():
            for segment in segments:
                if segment.name in TARGETS and not is_batch:
                    check_single_series(segment, notes)
            merged += _concatenate_segments(name, segments, notes)
    if not is_batch:
        _check_probes_agree(merged)
    return merged


def _group_by_probe(channels: list[Channel], input_kind: InputKind) -> dict[str, list[Channel]]:
    """Group channels of one name by probe. The keys are the names of the merged channels."""
    has_declared_probes = any(channel.reason == "given" for channel in channels) and _has_concurrent_pair(channels)
    has_probe_ids = channels[0].name in MEASURED_QUANTITIES and (
        input_kind is InputKind.LIVE_BATCH or len({parse_header(channel.label).probe_id for channel in channels}) > 1
    )
    segments_by_name = defaultdict(list)
    for channel in channels:
        probe_id = parse_header(channel.label).probe_id if has_probe_ids else ""
        if has_declared_probes and channel.reason == "given":
            source = channel.label, channel.column_number
            same_source = [other for other in channels if (other.label, other.column_number) == source]
            probe_id = channel.display_label
            if _has_concurrent_pair(same_source):
                probe_id = f"{channel.table_name}:{probe_id}"
        segments_by_name[f"{channel.name}{PROBE_SEPARATOR}{probe_id}" if probe_id else channel.name].append(channel)
    return segments_by_name


def _has_concurrent_pair(channels: list[Channel]) -> bool:
    time_ranges = sorted(channel.time_range for channel in channels)
    return any(are_concurrent(earlier, later) for earlier, later in pairwise(time_ranges))


def _compute_nearest_distance(seconds: IntArray, reference: IntArray) -> IntArray:
    """Return the distance from each of `seconds` to the nearest of the sorted `reference` times."""
    following = np.searchsorted(reference, seconds).clip(0, len(reference) - 1)
    preceding = (following - 1).clip(0)
    return np.asarray(np.minimum(np.abs(reference[following] - seconds), np.abs(reference[preceding] - seconds)))


def _compute_difference(first: Channel, second: Channel, quantile: float = 0.5) -> float:
    """Return a quantile of the absolute difference between two channels, or 0 if they hardly overlap."""
    if first.seconds[0] > second.seconds[-1] or second.seconds[0] > first.seconds[-1]:
        return 0
    by_step = sorted((first.drop_missing(), second.drop_missing()), key=lambda series: estimate_step(series[0]))
    (fine_times, fine_values), (times, values) = by_step
    if not len(fine_times):
        return 0
    stride = max(1, len(times) // SAMPLE_SIZE)
    times, values = times[::stride], values[::stride]
    is_shared = _compute_nearest_distance(times, fine_times) <= estimate_step(fine_times) / 2
    if is_shared.sum() <= 5:
        return 0
    return float(
        np.quantile(np.abs(np.interp(times[is_shared], fine_times, fine_values) - values[is_shared]), quantile)
    )


def _concatenate_segments(name: str, segments: list[Channel], notes: Notes) -> list[Channel]:
    """Concatenate one sensor's `segments`. Where they overlap, the one with the finer step has priority.

    Segments that conflict become a further channel, `name` + "_2", except for a target, where that is an error.
    """
    if len(segments) > 1:
        segments = sorted(segments, key=lambda segment: (estimate_step(segment.seconds), segment.seconds[0]))
    accepted: list[Channel] = []
    pieces, conflicting = [], []
    for segment in segments:
        start, end = segment.time_range
        overlapping = [other for other in accepted if other.time_range[0] <= end and start <= other.time_range[1]]
        if overlapping:
            differences = {other: _compute_difference(other, segment) for other in overlapping}
            most_different = max(differences, key=differences.__getitem__)
            difference = differences[most_different]
            if segment.name in TARGETS:
                _check_target_conflict(most_different, segment, difference, notes)
            elif difference > 0.25 * float(np.std(segment.drop_missing()[1])) + 1e-9:
                conflicting.append(segment)
                continue
        pieces.append(_select_uncovered(segment, overlapping))
        accepted.append(segment)
    merged = replace(segments[0], name=name, unreadable_count=sum(segment.unreadable_count for segment in accepted))
    if len(pieces) > 1:
        seconds, values = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
        order = np.argsort(seconds, kind="stable")
        merged.seconds, merged.values = seconds[order], values[order]
    return [merged, *(_concatenate_segments(f"{name}_2", conflicting, notes) if conflicting else [])]


def _select_uncovered(segment: Channel, others: list[Channel]) -> tuple[IntArray, FloatArray]:
    """Return the times and values of `segment` where none of `others` has a reading."""
    seconds, values = segment.drop_missing() if others else (segment.seconds, segment.values)
    for other in others:
        if len(other_times := other.drop_missing()[0]):
            is_uncovered = _compute_nearest_distance(seconds, other_times) > estimate_step(other.seconds) / 2
            seconds, values = seconds[is_uncovered], values[is_uncovered]
    return seconds, values


def _check_target_conflict(first: Channel, second: Channel, difference: float, notes: Notes) -> None:
    """Raise if two files' readings of a target differ too much for one sensor, and note a smaller `difference`."""
    tolerance = _SAME_SENSOR_TOLERANCE * MEASURED_QUANTITIES[first.name].spike_threshold
    if not difference > tolerance / 10:
        return
    problem = Message("logs.conflicting_files", file=first.table_name, other_file=second.table_name, name=first.name)
    option = Option("columns", f"{first.table_name}:{first.display_label}", key=first.name)
    remedy = Message(
        "logs.conflict_remedy", hint=_suggest_outdoor_file(first, second), house=Option("house"), option=option
    )
    if difference > tolerance + 1e-9:
        raise InputError("logs.large_conflict", problem=problem, remedy=remedy)
    if estimate_step(first.seconds) == estimate_step(second.seconds):
        notes.add("rival_files", Message("logs.small_conflict", problem=problem, difference=difference, remedy=remedy))


def _suggest_outdoor_file(first: Channel, second: Channel) -> Message | str:
    if not first.name.startswith("air_"):
        return ""
    outdoor = min(
        second, first, key=lambda channel: channel.label == channel.name or parse_header(channel.label).location == "in"
    )
    option = Option("columns", f"{outdoor.table_name}:{outdoor.display_label}", key=first.name.replace("air_", "out_"))
    return Message("logs.outdoor_file_hint", file=outdoor.table_name, option=option)


def _check_probes_agree(channels: list[Channel]) -> None:
    """Raise if automatically detected probes differ too much to be in one greenhouse."""
    for name in ("air_temp", "air_rh"):
        probes = [channel for channel in channels if channel.column == name and channel.reason != "given"]
        if len(probes) < 2:
            continue
        first, *others = (_clean_channel(probe) for probe in probes)
        tolerance = _SAME_HOUSE_TOLERANCE * MEASURED_QUANTITIES[name].spike_threshold
        if any(_compute_difference(first, other, quantile=0.85) > tolerance for other in others):
            columns, option = describe_channels(probes), Option("columns", "HEADER", key=name)
            raise InputError("logs.probes_disagree", file=first.table_name, columns=columns, name=name, option=option)


def _clean_channel(channel: Channel) -> Channel:
    seconds, values, _ = clean_measurements(channel.column, channel.seconds, channel.values, log_end_s=None)
    return replace(channel, seconds=seconds, values=values)
