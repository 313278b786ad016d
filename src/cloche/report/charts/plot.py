"""The layout of marks on two axes, with ticks and a legend."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from cloche.report.charts import svg
from cloche.report.charts.axes import Scale, Ticks, compute_extent, compute_number_ticks, compute_time_ticks, to_numbers
from cloche.report.charts.marks import Dots, Limit, Line, Mark, Marker, Series
from cloche.report.words import Words

_MAX_NARROW_WIDTH = 500
_NARROW_HEIGHT_FACTOR = 0.85
_MIN_X_TICK_SPACING, _MIN_Y_TICK_SPACING = 58, 30
_MAX_X_TICKS = 10
_X_AXIS_HEIGHT = 26
_LEGEND_KEY_WIDTH = 22
_LABEL_CANDIDATE_COUNT = 12
_LABEL_OUTLINE: frozendict[str, Any] = frozendict(
    stroke="#fff", stroke_width=3, stroke_linejoin="round", paint_order="stroke"
)
"""A white outline keeps a label legible where it overlaps a line."""


@dataclass(frozen=True)
class Chart:
    """Marks on two axes, drawn in the given order. The x axis is a time axis if the first series has times."""

    title: str
    marks: Sequence[Mark]
    x_label: str = ""
    y_label: str = ""
    log_x: bool = False
    log_y: bool = False
    y_bounds: tuple[float, float] = (-np.inf, np.inf)
    """The y axis never extends beyond these."""
    include_zero: bool = False
    diagonal: bool = False
    """Whether both axes share one range, with the line y = x."""
    has_weekday_ticks: bool = False
    """Whether a time axis names days as `Words.format_time` does, and not by their dates."""
    height: int = 220
    """The height of the plot area."""

    def render_svg(self, words: Words, width: int = 800) -> Markup:
        palette = cycle(svg.COLOURS)
        series = [
            mark if mark.colour else replace(mark, colour=next(palette))
            for mark in self.marks
            if isinstance(mark, Series)
        ]
        x_values, y_values = self._collect_values(series)
        low, high = compute_extent(y_values, self.log_y, margin=0.08)
        if low < self.y_bounds[1] and high > self.y_bounds[0]:
            low, high = max(low, self.y_bounds[0]), min(high, self.y_bounds[1])
        y_ticks = compute_number_ticks(low, high, self.height // _MIN_Y_TICK_SPACING, self.log_y)

        tick_label_width = max((svg.estimate_text_width(label) for _, label in y_ticks), default=0)
        left, right = svg.PADDING + svg.LINE_HEIGHT * bool(self.y_label) + tick_label_width, width - svg.PADDING
        legend, top = _draw_legend(series, 10, right)
        bottom = top + (self.height if width > _MAX_NARROW_WIDTH else round(_NARROW_HEIGHT_FACTOR * self.height))
        x_margin = 0.03 if any(isinstance(mark, Dots) for mark in series) else 0.0
        x_range = (low, high) if self.diagonal else compute_extent(x_values, self.log_x, x_margin)
        x_scale, y_scale = Scale(*x_range, left, right, self.log_x), Scale(low, high, bottom, top, self.log_y)

        format_day = words.format_weekday if self.has_weekday_ticks else words.format_date
        elements = [
            *legend,
            *self._draw_axes(x_scale, y_scale, _compute_x_ticks(series, x_values, x_scale, format_day), y_ticks),
            *(mark.draw(x_scale, y_scale) for mark in series),
            *self._draw_guides(series, x_scale, y_scale),
        ]
        height = bottom + _X_AXIS_HEIGHT + svg.LINE_HEIGHT * bool(self.x_label)
        return svg.build_document(self.title, width, height, elements)

    def _collect_values(self, series: list[Series]) -> tuple[Any, Any]:
        """Return the values that the x axis and the y axis must cover."""
        levels = [0.0] * self.include_zero + [mark.y for mark in self.marks if isinstance(mark, Limit)]
        x_values = np.concatenate([[], *(to_numbers(mark.x) for mark in series)])
        y_values = np.concatenate([levels, *(to_numbers(y) for mark in series for y in mark.y_arrays)])
        if self.diagonal:
            x_values = y_values = np.concatenate([x_values, y_values])
        return x_values, y_values

    def _draw_axes(self, x_scale: Scale, y_scale: Scale, x_ticks: Ticks, y_ticks: Ticks) -> Iterator[Markup]:
        left, right, bottom, top = x_scale.start, x_scale.end, y_scale.start, y_scale.end
        for value, label in y_ticks:
            y = y_scale(value)
            yield svg.draw_line(left, y, right, y)
            yield svg.draw_text(label, left - 6, y, "end")
        for value, label in x_ticks:
            x = x_scale(value)
            yield svg.draw_line(x, bottom, x, bottom + 4, svg.GREY)
            yield svg.draw_text(label, min(x, right + 10 - svg.estimate_text_width(label) / 2), bottom + 14, "middle")
        yield svg.draw_line(left, bottom, right, bottom, svg.GREY)
        if self.x_label:
            label = svg.truncate_text(self.x_label, right - left)
            yield svg.draw_text(label, (left + right) / 2, bottom + 33, "middle")
        if self.y_label:
            label = svg.truncate_text(self.y_label, bottom - top + 2 * svg.PADDING)
            yield svg.draw_vertical_text(label, svg.PADDING, (top + bottom) / 2)

    def _draw_guides(self, series: list[Series], x_scale: Scale, y_scale: Scale) -> Iterator[Markup]:
        """Draw the diagonal, the limits and the markers."""
        left, right, bottom, top = x_scale.start, x_scale.end, y_scale.start, y_scale.end
        if self.diagonal:
            yield svg.draw_line(left, bottom, right, top, svg.GREY, stroke_dasharray=svg.DASH_PATTERN)
        for mark in self.marks:
            if isinstance(mark, Limit):
                y = y_scale(mark.y)
                is_label_below = y < top + 6 or (mark.label_below and y < bottom - svg.LINE_HEIGHT)
                label_y = y + (9 if is_label_below else -8)
                label_x = _choose_label_x(series, x_scale, y_scale, label_y, svg.estimate_text_width(mark.label))
                yield svg.draw_line(left, y, right, y, mark.colour, stroke_dasharray=svg.DASH_PATTERN)
                yield svg.draw_text(mark.label, label_x, label_y, fill=mark.colour, **_LABEL_OUTLINE)
            elif isinstance(mark, Marker):
                x = x_scale(to_numbers([mark.x]))[0]
                offset, anchor = (4, "start") if x + svg.estimate_text_width(mark.label) < right else (-4, "end")
                yield svg.draw_line(x, top - 8, x, bottom, svg.GREY)
                yield svg.draw_text(mark.label, x + offset, top - 4, anchor, **_LABEL_OUTLINE)


def _compute_x_ticks(
    series: list[Series], x_values: Any, x_scale: Scale, format_day: Callable[[datetime], str]
) -> Ticks:
    max_count = min(_MAX_X_TICKS, int((x_scale.end - x_scale.start) / _MIN_X_TICK_SPACING))
    first_index = pd.Index(series[0].x if series else [])
    if isinstance(first_index, pd.DatetimeIndex):
        return compute_time_ticks(x_scale.low, x_scale.high, max_count, first_index.tz, format_day)
    min_interval = 0.0 if np.any(x_values % 1 > 0) else 1.0  # Integer data gets integer ticks.
    return compute_number_ticks(x_scale.low, x_scale.high, max_count, x_scale.is_logarithmic, min_interval)


def _choose_label_x(series: list[Series], x_scale: Scale, y_scale: Scale, y: float, width: float) -> float:
    """Return the left edge at which a label of `width`, centered on `y`, covers the fewest points of any line."""
    lines = [mark for mark in series if isinstance(mark, Line)]
    nearby_x = np.concatenate(
        [[], *(x_scale(to_numbers(line.x))[abs(y_scale(to_numbers(line.y)) - y) < 10] for line in lines)]
    )
    candidates = np.linspace(x_scale.start + 4, x_scale.end - width - 4, _LABEL_CANDIDATE_COUNT)
    return float(min(candidates, key=lambda x: np.count_nonzero((nearby_x > x - 6) & (nearby_x < x + width + 6))))


def _draw_legend(series: list[Series], left: float, right: float) -> tuple[list[Markup], int]:
    """Return the legend's elements, wrapped between `left` and `right`, and the y at which the plot area starts."""
    elements, x, y = [], left, 14
    for mark in series:
        if mark.label:
            label = svg.truncate_text(mark.label, right - left - _LEGEND_KEY_WIDTH)
            entry_width = _LEGEND_KEY_WIDTH + svg.estimate_text_width(label)
            if x > left and x + entry_width > right:
                x, y = left, y + svg.LINE_HEIGHT
            elements += [mark.draw_legend_key(x, y), svg.draw_text(label, x + _LEGEND_KEY_WIDTH, y, fill=svg.INK)]
            x += entry_width + svg.PADDING
    return elements, y + 2 * svg.PADDING if elements else y
