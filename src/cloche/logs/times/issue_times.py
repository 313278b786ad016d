"""The time at which each row of a weather forecast was issued, for files that hold several issues."""

import numpy as np

from cloche.arrays import IntArray
from cloche.logs.files.table import Table
from cloche.logs.times.detection import TimeColumns
from cloche.logs.times.formats import detect_time_format, parse_timestamp_column, sample_cells
from cloche.logs.times.parsing import infer_date_order
from cloche.logs.times.timeline import Timeline
from cloche.logs.vocabulary.headers import parse_header


def find_issue_times(table: Table, columns: TimeColumns, date_order: str, timeline: Timeline) -> IntArray:
    """Return the issue time of each row of `timeline`, in seconds.

    Without a column that states it, an issue is a run of rows in chronological order, and dates from its first time.
    """
    for index in sorted(columns.all_indices - set(columns.used_indices)):
        time_format = detect_time_format("", sample_cells(table.columns[index]), is_declared=True)
        if time_format and "issue" in parse_header(table.headers[index]).tags:
            times = parse_timestamp_column(table, index, time_format)
            seconds = times.to_seconds(infer_date_order([times]) or date_order)
            offsets = 0 if times.utc_offsets is None else np.nan_to_num(times.utc_offsets)
            if np.isfinite(issue_seconds := (seconds - offsets)[timeline.rows]).all():
                return np.asarray(issue_seconds, np.int64)
    file_order = np.argsort(np.arange(len(table.columns[0]))[timeline.rows])
    in_file_order = timeline.seconds[file_order]
    steps = np.diff(in_file_order)
    direction = 1 if np.sign(steps).sum() >= 0 else -1
    starts = np.flatnonzero(np.r_[True, direction * steps < 0])
    run_starts = np.repeat(np.minimum.reduceat(in_file_order, starts), np.diff(starts, append=len(in_file_order)))
    return run_starts[np.argsort(file_order)]
