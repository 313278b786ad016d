"""Charts of the recent readings and the forecast, with its interval and the crop's limits."""

from math import inf

import pandas as pd

from cloche.climate import air
from cloche.climate.limits import LIMIT_SPECS, Limits
from cloche.report.charts import COLOURS, INK, Band, Chart, Limit, Line, Mark, Marker
from cloche.report.forecast.table import BOUND_SUFFIXES, select_main_quantities
from cloche.report.risks import format_limit_label
from cloche.report.words import Words
from cloche.risks.assessment import get_monitored_quantities

_BLUE, _ORANGE, _GREEN, _PURPLE = COLOURS[0], COLOURS[1], COLOURS[2], COLOURS[6]
_RED = "#b3261e"
_TARGET_COLOURS = frozendict(air_temp=_ORANGE, air_rh=_BLUE, co2=_GREEN)
_Y_BOUNDS = frozendict(air_rh=(0.0, 100.0), heating=(0.0, inf))
_MIN_HISTORY, _MAX_HISTORY = pd.Timedelta(hours=6), pd.Timedelta(hours=24)
"""A chart shows as much history as horizon, within these bounds."""


def build_forecast_charts(
    table: pd.DataFrame,
    log: pd.DataFrame,
    limits: Limits,
    level: float,
    words: Words,
    alternative: tuple[str, pd.DataFrame] | None = None,
) -> dict[str, Chart]:
    """Return a chart for each target and each quantity of a risk. `log` may extend past the start of `table`.

    `alternative` is the label and the table of another forecast, which is drawn dashed.
    """
    times = table.index
    history_duration = min(max(times[-1] - times[0], _MIN_HISTORY), _MAX_HISTORY)
    history = _add_risk_quantities(log.loc[times[0] - history_duration :], limits.leaf_offset)
    step = times[1] - times[0] if len(times) > 1 else pd.Timedelta(0)
    history_label = words("forecast.simulated" if log.attrs.get("simulated") else "common.measured")
    charts = {}
    columns = select_main_quantities(table)
    if "leaf_margin" in table and limits.condensation is not None:
        columns.append("leaf_margin")
    for column in columns:
        colour = _TARGET_COLOURS.get(column, _PURPLE)
        center, lower, upper = (words.convert_unit(column, table[column + suffix]) for suffix in BOUND_SUFFIXES)
        marks: list[Mark] = []
        if column in history:
            marks.append(
                Line(history.index, words.convert_unit(column, history[column]), history_label, INK, width=1.4)
            )
        marks += [
            Line(times, center, words("common.forecast"), colour, width=2.25),
            Band(times, lower, upper, words("forecast.range", level=words.format_percent(level)), colour),
            Marker(times[0] - step),
        ]
        if alternative:
            label, other = alternative
            marks.append(Line(times, words.convert_unit(column, other[column]), label, INK, dashed=True))
        if column == "air_rh" and limits.rh_aim:
            ends, (low, high) = [(history if len(history) else table).index[0], times[-1]], limits.rh_aim
            marks.append(Band(ends, [low, low], [high, high], words("forecast.aim"), _GREEN))
        marks += _build_limit_lines(column, limits, words)
        y_bounds = _Y_BOUNDS.get(column, Chart.y_bounds)
        charts[column] = Chart(
            words.get_label(column),
            marks,
            y_label=words.format_heading(column),
            y_bounds=y_bounds,
            has_weekday_ticks=True,
        )
    return charts


def _add_risk_quantities(log: pd.DataFrame, leaf_offset: float) -> pd.DataFrame:
    if "air_temp" not in log or "air_rh" not in log:
        return log
    temperature, rh = log["air_temp"], log["air_rh"]
    return log.assign(
        vpd=air.vpd(temperature, rh),
        leaf_vpd=air.leaf_vpd(temperature, rh, leaf_offset),
        leaf_margin=air.compute_leaf_margin(temperature, rh, leaf_offset),
    )


def _build_limit_lines(column: str, limits: Limits, words: Words) -> list[Limit]:
    """Return a line for each enabled limit on `column`."""
    lines = []
    for kind, quantity in get_monitored_quantities(limits.leaf_offset).items():
        if quantity == column and (limit := getattr(limits, kind)) is not None:
            is_lower_limit = LIMIT_SPECS[kind].direction < 0
            label, colour = format_limit_label(kind, column, limit, words), _BLUE if is_lower_limit else _RED
            lines.append(Limit(words.convert_unit(column, limit), label, colour, label_below=is_lower_limit))
    return lines
