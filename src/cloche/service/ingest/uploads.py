"""Uploaded files, and the conversion of the frame that they are read into to batches of readings."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd
from pydantic_core import to_json

from cloche.arrays import IntArray
from cloche.logs import InputFile
from cloche.service.clock import SECOND_US, to_axis_seconds
from cloche.service.readings import Reading, ReadingBatch, UploadOptions

BATCH_SIZE = 2000
"""Each batch is one transaction, and is small enough that other writers do not wait long."""


@dataclass(frozen=True)
class Upload:
    files: list[InputFile]
    options: UploadOptions

    def compute_digests(self) -> list[str]:
        """Return the SHA-256 digest of each file, by which an upload is recognized when it is repeated."""
        return [hashlib.sha256(file.data).hexdigest() for file in self.files]


def iterate_batches(frame: pd.DataFrame) -> Iterator[ReadingBatch]:
    """Yield the rows of `frame`, which is sorted by time, as readings. NaN values and empty rows are omitted."""
    names, values = list(frame.columns), frame.to_numpy(float)
    times_us, wall_clock = compute_stored_times(frame), has_wall_clock_times(frame)
    utc_offsets_s = to_axis_seconds(pd.DatetimeIndex(frame.index).tz_localize(None)) - to_axis_seconds(frame.index)
    for start in range(0, len(frame), BATCH_SIZE):
        rows, readings = slice(start, start + BATCH_SIZE), []
        arrays = times_us[rows], utc_offsets_s[rows], values[rows], np.isfinite(values[rows])
        for time_us, utc_offset_s, row_values, is_finite in zip(*(array.tolist() for array in arrays), strict=True):
            if fields := dict(compress(zip(names, row_values, strict=True), is_finite)):
                readings.append(Reading(time_us, wall_clock, True, utc_offset_s, to_json(fields).decode()))
        if readings:
            yield ReadingBatch(readings, names)


def compute_stored_times(frame: pd.DataFrame) -> IntArray:
    """Return each row's stored time in microseconds.

    Rows that share a time are set a microsecond apart, so that each is stored, and cleaned before they are averaged.
    """
    times_s = to_axis_seconds(frame.index)
    repeat_indices = np.arange(len(times_s)) - np.searchsorted(times_s, times_s)
    return times_s * SECOND_US + repeat_indices


def has_wall_clock_times(frame: pd.DataFrame) -> bool:
    return pd.DatetimeIndex(frame.index).tz is None
