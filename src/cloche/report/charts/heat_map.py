"""A heat map: a table of values shown as colours."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from cloche.report.charts import svg
from cloche.report.charts.axes import compute_extent
from cloche.report.words import Words

_SHADE_COUNT = 24
_MISSING_SHADE = -1
_MISSING_COLOUR = "#d9d9d9"
_SEQUENTIAL_RGB_STOPS = ((244, 248, 236), (134, 200, 170), (36, 124, 150), (24, 48, 96))
_DIVERGING_RGB_STOPS = ((33, 102, 172), (146, 197, 222), (247, 247, 247), (244, 165, 130), (178, 24, 43))
_COLOUR_BAR_HEIGHT = 38
_COLOUR_BAR_SHADE_WIDTH = 4
_MIN_TEXT_ROW_HEIGHT = 15
_MAX_COLUMN_LABEL_WIDTH = 110


class _Grid(NamedTuple):
    left: float
    top: float
    cell_width: float
    cell_height: float

    def get_column_center(self, column_index: int) -> float:
        return self.left + (column_index + 0.5) * self.cell_width

    def get_row_center(self, row_index: int) -> float:
        return self.top + (row_index + 0.5) * self.cell_height


@dataclass(frozen=True)
class HeatMap:
    """A cell for each value of `values`, labelled by its index and columns. NaN is grey."""

    title: str
    values: pd.DataFrame
    x_label: str = ""
    y_label: str = ""
    value_label: str = ""
    limits: tuple[float, float] | None = None
    """The values at the ends of the colour scale. By default they follow the data."""
    diverging: bool = False
    """Blue below zero and red above, as for correlations."""
    decimals: int | None = None
    """If given, and if the values fit in the cells, they are printed with this many decimals."""

    def render_svg(self, words: Words, width: int = 800) -> Markup:
        values = self.values.to_numpy(dtype=float, na_value=np.nan)
        row_count, column_count = (max(1, size) for size in values.shape)
        low, high = self.limits or compute_extent(np.append(values, -values) if self.diverging else values)
        fractions = np.nan_to_num((values - low) / (high - low)).clip(0, 1)
        shades = np.where(np.isfinite(values), np.minimum(fractions * _SHADE_COUNT, _SHADE_COUNT - 1), _MISSING_SHADE)

        row_labels = [svg.truncate_text(_format_label(name, words), width / 3.4) for name in self.values.index]
        left = 14 + svg.LINE_HEIGHT * bool(self.y_label) + max(map(svg.estimate_text_width, row_labels), default=0)
        # Rows share 260 pixels, but up to 60 of them stay high enough for a label each.
        cell_height = min(26.0, max(260 / row_count, 16.0 * (row_count <= 60)))
        grid = _Grid(left, _COLOUR_BAR_HEIGHT, (width - svg.PADDING - left) / column_count, cell_height)
        bottom = grid.top + row_count * cell_height

        elements = [*self._draw_colour_bar(low, high, width - svg.PADDING), *self._draw_cells(shades.astype(int), grid)]
        for row_index in range(0, len(row_labels), math.ceil(_MIN_TEXT_ROW_HEIGHT / cell_height)):
            elements.append(svg.draw_text(row_labels[row_index], left - 6, grid.get_row_center(row_index), "end"))
        elements += self._draw_values(values, fractions, grid, words)
        column_labels, height = self._draw_column_labels(grid, bottom, words)
        elements += column_labels
        if self.x_label:
            elements.append(svg.draw_text(self.x_label, (left + width) / 2, height + 8, "middle"))
        if self.y_label:
            elements.append(svg.draw_vertical_text(self.y_label, svg.PADDING, (grid.top + bottom) / 2))
        return svg.build_document(self.title, width, round(height + 20 * bool(self.x_label)), elements)

    def _interpolate_colour(self, shade: int) -> str:
        if shade == _MISSING_SHADE:
            return _MISSING_COLOUR
        stops = np.array(_DIVERGING_RGB_STOPS if self.diverging else _SEQUENTIAL_RGB_STOPS)
        stop_index = shade / (_SHADE_COUNT - 1) * (len(stops) - 1)
        return "#" + "".join(f"{round(np.interp(stop_index, range(len(stops)), channel)):02x}" for channel in stops.T)

    def _draw_cells(self, shades: Any, grid: _Grid) -> Iterator[Markup]:
        """Draw one path for each shade, merging equal neighbours in a row to keep the file small."""
        rectangles_by_shade = defaultdict(list)
        for row_index, row in enumerate(shades.tolist()):
            column_index = 0
            for shade, run in groupby(row):
                run_length = len(list(run))
                rectangles_by_shade[shade].append(f"M{column_index} {row_index}h{run_length}v1h-{run_length}z")
                column_index += run_length
        transform = f"translate({grid.left:.1f} {grid.top}) scale({grid.cell_width:.5f} {grid.cell_height:.5f})"
        for shade, rectangles in rectangles_by_shade.items():
            path_data, fill = "".join(rectangles), self._interpolate_colour(shade)
            yield svg.build_element("path", d=path_data, fill=fill, transform=transform, shape_rendering="crispEdges")

    def _draw_values(self, values: Any, fractions: Any, grid: _Grid, words: Words) -> Iterator[Markup]:
        """Print `values` in their cells. `fractions` locates each on the colour scale, from 0 to 1."""
        if self.decimals is None or grid.cell_height < _MIN_TEXT_ROW_HEIGHT:
            return
        texts = {cell: words.format_number(value, self.decimals) for cell, value in np.ndenumerate(values)}
        if max(map(svg.estimate_text_width, texts.values()), default=0) >= grid.cell_width:
            return
        is_dark = np.isfinite(values) & (abs(fractions - 0.5) > 0.38 if self.diverging else fractions > 0.55)
        for (row_index, column_index), text in texts.items():
            x, y = grid.get_column_center(column_index), grid.get_row_center(row_index)
            yield svg.draw_text(text, x, y, "middle", "#fff" if is_dark[row_index, column_index] else svg.INK)

    def _draw_colour_bar(self, low: float, high: float, right: float) -> Iterator[Markup]:
        low_label, high_label = (f"{float(f'{value:.3g}'):g}" for value in (low, high))
        left = right - svg.estimate_text_width(high_label) - 6 - _COLOUR_BAR_SHADE_WIDTH * _SHADE_COUNT
        for shade in range(_SHADE_COUNT):
            # Half a pixel of overlap hides the anti-aliased seams between shades.
            x, fill = left + _COLOUR_BAR_SHADE_WIDTH * shade, self._interpolate_colour(shade)
            yield svg.build_element("rect", x=x, y=12, width=_COLOUR_BAR_SHADE_WIDTH + 0.5, height=10, fill=fill)
        yield svg.draw_text(high_label, right, 17, "end")
        yield svg.draw_text(low_label, left - 5, 17, "end")
        title_right = left - 16 - svg.estimate_text_width(low_label)
        yield svg.draw_text(svg.truncate_text(self.value_label, title_right), title_right, 17, "end", svg.INK)

    def _draw_column_labels(self, grid: _Grid, bottom: float, words: Words) -> tuple[list[Markup], float]:
        """Return the labels and the y at which they end.

        Times and numbers are thinned until they fit. Names cannot be inferred from their neighbours, and are rotated.
        """
        labels = [
            svg.truncate_text(_format_label(name, words), _MAX_COLUMN_LABEL_WIDTH) for name in self.values.columns
        ]
        label_width = max(map(svg.estimate_text_width, labels), default=0) + 8
        is_rotated = label_width > grid.cell_width >= svg.FONT_SIZE and self.values.columns.dtype.kind == "O"
        elements, right = [], grid.left + grid.cell_width * len(labels) + svg.PADDING
        for index in range(0, len(labels), 1 if is_rotated else math.ceil(label_width / grid.cell_width)):
            x = grid.get_column_center(index)
            if is_rotated:
                transform = f"translate({x:.1f} {bottom + 8}) rotate(-60)"
                elements.append(svg.draw_text(labels[index], 0, 0, "end", transform=transform))
            else:
                elements.append(svg.draw_text(labels[index], min(x, right - label_width / 2), bottom + 13, "middle"))
        return elements, bottom + (0.9 * label_width + svg.PADDING if is_rotated else 25)


def _format_label(name: Any, words: Words) -> str:
    if isinstance(name, pd.Timestamp):
        return words.format_date(name)
    return f"{name:.3g}" if isinstance(name, float) else str(name)
