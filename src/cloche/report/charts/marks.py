"""The marks of a `Chart`. A series with no `colour` takes the next one of the palette."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from cloche.report.charts import svg
from cloche.report.charts.axes import Scale, to_numbers

_MAX_UNTHINNED_POINTS = 1500
_DOT_CELL_SIZE = 1.5
"""Only one dot is drawn in each square of this side, which bounds the size of the file."""


@dataclass(frozen=True)
class Line:
    """A line through points in order of `x`, interrupted where `y` is NaN."""

    x: Any
    y: Any
    label: str = ""
    colour: str = ""
    dashed: bool = False
    width: float = 1.75

    @property
    def y_arrays(self) -> list[Any]:
        return [self.y]

    def draw(self, x_scale: Scale, y_scale: Scale) -> Markup:
        segments = _split_segments(x_scale(to_numbers(self.x)), y_scale(to_numbers(self.y)))
        # The zero-length `h0` makes a segment of one point visible as a dot.
        return self._draw_path("".join(f"M{_format_points(x, y)}h0" for x, y in segments))

    def draw_legend_key(self, x: float, y: float) -> Markup:
        return self._draw_path(f"M{x:.1f} {y}h16")

    def _draw_path(self, path_data: str) -> Markup:
        return svg.build_element(
            "path",
            d=path_data,
            stroke=self.colour,
            stroke_dasharray=svg.DASH_PATTERN if self.dashed else None,
            fill="none",
            stroke_linejoin="round",
            stroke_linecap="round",
            stroke_width=self.width,
        )


@dataclass(frozen=True)
class Band:
    """The area between two lines."""

    x: Any
    lower: Any
    upper: Any
    label: str = ""
    colour: str = ""

    @property
    def y_arrays(self) -> list[Any]:
        return [self.lower, self.upper]

    def draw(self, x_scale: Scale, y_scale: Scale) -> Markup:
        segments = _split_segments(x_scale(to_numbers(self.x)), *(y_scale(to_numbers(y)) for y in self.y_arrays))
        polygons = (
            f"M{_format_points(x, lower)} {_format_points(x[::-1], upper[::-1])}z" for x, lower, upper in segments
        )
        return self._draw_path("".join(polygons))

    def draw_legend_key(self, x: float, y: float) -> Markup:
        return self._draw_path(f"M{x:.1f} {y - 5}h16v10h-16z")

    def _draw_path(self, path_data: str) -> Markup:
        return svg.build_element("path", d=path_data, fill=self.colour, fill_opacity=0.18)


@dataclass(frozen=True)
class Dots:
    """A scatter plot."""

    x: Any
    y: Any
    label: str = ""
    colour: str = ""
    size: float = 4

    @property
    def y_arrays(self) -> list[Any]:
        return [self.y]

    def draw(self, x_scale: Scale, y_scale: Scale) -> Markup:
        points = np.column_stack([x_scale(to_numbers(self.x)), y_scale(to_numbers(self.y))])
        points = points[np.isfinite(points).all(axis=1)]
        cell_ids = (points / _DOT_CELL_SIZE).round() @ [1e4, 1]
        _, distinct_indices = np.unique(cell_ids, return_index=True)
        return self._draw_path("".join(f"M{x:.1f} {y:.1f}h0" for x, y in points[distinct_indices]))

    def draw_legend_key(self, x: float, y: float) -> Markup:
        return self._draw_path(f"M{x + 8:.1f} {y}h0")

    def _draw_path(self, path_data: str) -> Markup:
        return svg.build_element(
            "path", d=path_data, stroke=self.colour, stroke_width=self.size, stroke_linecap="round", stroke_opacity=0.7
        )


@dataclass(frozen=True)
class Limit:
    """A dashed horizontal line across the chart."""

    y: float
    label: str = ""
    colour: str = svg.GREY
    label_below: bool = False


@dataclass(frozen=True)
class Marker:
    """A vertical line, as at the start of a forecast."""

    x: Any
    label: str = ""


Series = Line | Band | Dots
type Mark = Series | Limit | Marker


def _split_segments(x: Any, *y_arrays: Any) -> Iterator[list[Any]]:
    """Yield [x, *y_arrays] for each run of finite points, in pixels.

    A long series keeps only the minimum and maximum in each pixel column.
    """
    is_finite = np.isfinite([x, *y_arrays]).all(axis=0)
    segment_ids, indices = np.cumsum(~is_finite)[is_finite], np.flatnonzero(is_finite)
    if len(indices) > _MAX_UNTHINNED_POINTS:
        pixel_columns = pd.DataFrame(np.column_stack(y_arrays)[indices]).groupby([segment_ids, x[indices].astype(int)])
        extreme_indices = np.unique([pixel_columns.idxmin(), pixel_columns.idxmax()])
        segment_ids, indices = segment_ids[extreme_indices], indices[extreme_indices]
    for segment in np.split(indices, np.flatnonzero(np.diff(segment_ids)) + 1):
        if len(segment):
            yield [values[segment] for values in (x, *y_arrays)]


def _format_points(x_values: Any, y_values: Any) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(x_values.tolist(), y_values.tolist(), strict=True))
