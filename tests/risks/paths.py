"""Hand-written hourly sample paths, for the tests of risk assessment and of its wording."""

import numpy as np
import pandas as pd

from cloche.durations import HOUR
from cloche.risks.assessment import trace_events

START = pd.Timestamp("2026-03-06 00:00")


def assess_hourly_paths(limits, log=None, **paths_by_target):
    """Return the risks by kind. Each keyword is a target's values, with the shape (path, hour)."""
    frames = {target: pd.DataFrame(np.transpose(paths).astype(float)) for target, paths in paths_by_target.items()}
    paths = {target: frame.set_axis(START + (frame.index + 1) * HOUR) for target, frame in frames.items()}
    return {event.kind: event.summarize_first_day() for event in trace_events(paths, START, limits, log)}


def build_hourly_log(**columns):
    """Return a log that ends at `START`."""
    frame = pd.DataFrame(columns, dtype=float)
    return frame.set_axis(pd.date_range(end=START, periods=len(frame), freq="h"))


def build_two_minimum_path(first_minimum, second_minimum):
    """Return a day at 12 °C, with minima at 03:00 (from 02:00) and at 21:00 (from 20:00 to 22:00)."""
    first_trough = [first_minimum + 0.5, first_minimum]
    second_trough = [second_minimum + 0.5, second_minimum, second_minimum + 0.5]
    return [12, *first_trough, *[12] * 16, *second_trough, 12, 12]
