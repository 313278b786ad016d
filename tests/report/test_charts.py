import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from cloche.report.charts import Band, Chart, Dots, HeatMap, Limit, Line, Marker
from cloche.report.charts.axes import compute_time_ticks, to_numbers
from cloche.report.words import Words

BASELINE_OFFSET = 4.2
"""Pixels from the center of a label to its `y` attribute."""


def render_chart(chart, width=800):
    return ElementTree.fromstring(chart.render_svg(Words(), width))


def find_labels(root):
    return {text.text: text for text in root.findall("{*}text")}


def parse_line_segments(root):
    segments = root.find("{*}path").get("d").split("M")[1:]
    return [np.array(re.findall(r"([\d.]+),([\d.]+)", segment), float) for segment in segments]


@pytest.mark.parametrize(("log_y", "middle"), [(False, 40), (True, 10)])
def test_point_is_aligned_with_its_tick_labels(log_y, middle):
    root = render_chart(Chart("", [Line([0, 3, 7], [1, middle, 100])], log_y=log_y))
    x, y = parse_line_segments(root)[0][1]
    assert x == pytest.approx(float(find_labels(root)["3"].get("x")), abs=0.1)
    assert y == pytest.approx(float(find_labels(root)[str(middle)].get("y")) - BASELINE_OFFSET, abs=0.1)


def test_long_line_is_thinned_but_keeps_its_spike_and_its_gap():
    y = np.random.default_rng(0).random(200_000)
    y[777], y[5000:9000] = 10, np.nan
    root = render_chart(Chart("", [Line(np.arange(len(y)), y)]))
    before_gap, after_gap = parse_line_segments(root)
    assert len(before_gap) + len(after_gap) < 1600
    assert before_gap[:, 1].min() == pytest.approx(float(find_labels(root)["10"].get("y")) - BASELINE_OFFSET, abs=0.1)


@pytest.mark.parametrize("y", [[], [np.nan], [0], [5, 5], [1e20, 1e20], [np.inf, -1], [1e-30, 1e30], [None, 1]])
@pytest.mark.parametrize("log_y", [False, True])
def test_degenerate_values_render_finite_coordinates(y, log_y):
    x = np.arange(len(y))
    plot = Chart("", [Line(x, y), Dots(x, y), Band(x, y, y)], log_y=log_y)
    for chart in (plot, HeatMap("", pd.DataFrame({"a": y}), decimals=1)):
        assert not re.search(rb"\b(nan|inf)\b", ElementTree.tostring(render_chart(chart, 350)))


def test_labels_are_escaped():
    name = '<a b="c">&\x00'
    plot = Chart(name, [Line([0, 1], [0, 1], name), Limit(0.5, name), Marker(0.5, name)], name, name)
    for chart in (plot, HeatMap(name, pd.DataFrame([[1]], [name], [name]))):
        root = render_chart(chart)
        assert '<a b="c">& ' in find_labels(root)
        assert root.find(".//{*}a") is None


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
def test_time_ticks_follow_the_wall_clock_across_a_dst_change(day):
    times = pd.date_range(day, periods=8, freq="h", tz="Europe/Berlin")
    ticks = compute_time_ticks(*to_numbers(times[[0, -1]]), 10, times.tz, Words().format_date)
    assert len(ticks) > 5
    for tick_s, label in ticks[1:]:
        assert f"{pd.Timestamp(tick_s, unit='s', tz=times.tz):%H:%M}" == label


def test_heat_map_is_darker_where_values_are_higher():
    root = render_chart(HeatMap("", pd.DataFrame([[0, 5, 9]])))
    lightness = {path.get("d")[1]: sum(bytes.fromhex(path.get("fill")[1:])) for path in root.findall("{*}path")}
    assert lightness["0"] > lightness["1"] > lightness["2"]
