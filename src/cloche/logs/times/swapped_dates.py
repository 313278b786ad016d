"""Dates whose day and month a spreadsheet has swapped. It can do so only on days 1 to 12."""

import numpy as np
import pandas as pd

from cloche.arrays import IntArray
from cloche.durations import DAY_S
from cloche.logs.notes import Notes
from cloche.logs.timestamps import build_timestamp
from cloche.messages import Message, Option

_MIN_ISOLATION_DAYS = 20
"""A swap puts consecutive days about a month apart."""


def restore_swapped_dates(name: str, seconds: IntArray, notes: Notes, *, needs_anchor: bool) -> IntArray:
    """Return the wall-clock `seconds`, with day and month swapped back where that makes the days consecutive.

    Args:
        seconds: In the order of the rows, oldest first.
        needs_anchor: Whether to swap only if an anchor, a day after the 12th, shows that the order is inconsistent.
    """
    if np.abs(np.diff(seconds)).max(initial=0) < 2 * DAY_S:
        return seconds
    row_days = seconds // DAY_S
    starts = np.flatnonzero(np.diff(row_days, prepend=row_days[0] - 1))
    days = row_days[starts]
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    is_anchor = np.asarray(dates.day > 12)
    months = np.asarray((dates.year - 1970) * 12 + dates.day - 1, np.int64).astype("datetime64[M]")
    month_starts = months.astype("datetime64[D]").astype(np.int64)
    swapped = np.where(is_anchor, days, month_starts + np.asarray(dates.month) - 1).astype(np.int64)
    # The rows may have been sorted after the swap, or only those between some of the anchors may be affected.
    blocks = np.cumsum(is_anchor)
    gains = np.bincount(blocks[:-1], 1 * (np.diff(swapped) == 1) - (np.diff(days) == 1), minlength=blocks[-1] + 1)
    best = max(swapped, np.where(gains[blocks] > 0, swapped, days), key=_score_continuity)
    if _score_continuity(best) < _score_continuity(days) + 2:
        return seconds
    restored = seconds + DAY_S * np.repeat(best - days, np.diff(starts, append=len(seconds)))
    if not is_anchor.any() and (needs_anchor or not _continues_through_midnight(restored, starts)):
        return seconds
    changed_rows = np.flatnonzero(restored != seconds)
    written, date = (f"{build_timestamp(times[changed_rows[0]], None):%Y-%m-%d}" for times in (seconds, restored))
    message = Message("logs.swapped_dates", file=name, count=len(changed_rows), written=written, date=date)
    notes.add("swapped_dates", message, len(changed_rows))
    return restored


def note_scattered_dates(timelines: list[IntArray], notes: Notes) -> None:
    """Note if several days of the sorted `timelines` are each weeks away from all others."""
    # Searching for each day's first row avoids a pass over all rows.
    midnights = (np.arange(seconds[0] // DAY_S, seconds[-1] // DAY_S + 1) * DAY_S for seconds in timelines)
    first_times = [
        seconds[np.searchsorted(seconds, times)] for seconds, times in zip(timelines, midnights, strict=True)
    ]
    days = np.unique(np.concatenate(first_times) // DAY_S)
    is_far = np.r_[True, np.diff(days) > _MIN_ISOLATION_DAYS, True]
    if len(isolated := days[is_far[:-1] & is_far[1:]]) > 2:
        examples = [str(day) for day in isolated[:3].astype("datetime64[D]")]
        message = Message("logs.scattered_dates", count=len(isolated), dates=examples, option=Option("date_order"))
        notes.add("scattered_dates", message, len(isolated))


def _score_continuity(days: IntArray) -> int:
    """Count the days that follow the previous one, in the order of the rows plus in sorted order."""
    return int((np.diff(days) == 1).sum() + (np.diff(np.unique(days)) == 1).sum())


def _continues_through_midnight(seconds: IntArray, day_starts: IntArray) -> bool:
    """Return whether the rows are as close across midnight as within a day, unlike those of monthly visits."""
    steps = np.abs(np.diff(seconds))
    within_days = np.delete(steps, day_starts[1:] - 1)
    return bool(
        within_days.any() and np.median(steps[day_starts[1:] - 1]) <= 2 * np.median(within_days[within_days > 0])
    )
