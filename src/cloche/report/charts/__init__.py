"""Charts as standalone SVG: no script, no stylesheet, and text as text elements. Lengths are in pixels."""

from cloche.report.charts.heat_map import HeatMap
from cloche.report.charts.marks import Band, Dots, Limit, Line, Mark, Marker
from cloche.report.charts.plot import Chart
from cloche.report.charts.svg import COLOURS, GREY, INK

__all__ = ["COLOURS", "GREY", "INK", "Band", "Chart", "Dots", "HeatMap", "Limit", "Line", "Mark", "Marker"]
