"""A forecast on one screen of a terminal: the risks, a small chart and a short table."""

import shutil
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from cloche.forecasting.forecast import ForecastResult
from cloche.forecasting.what_if import WhatIfResult
from cloche.report import terminal
from cloche.report.charts.axes import compute_extent, compute_time_ticks, to_numbers
from cloche.report.forecast import summary
from cloche.report.forecast.days import DaysText, format_days
from cloche.report.forecast.table import BOUND_SUFFIXES, build_summary_table, select_main_quantities
from cloche.report.forecast.what_if import WhatIfText, format_what_if
from cloche.report.risks import RiskText, format_limit_label
from cloche.report.words import Words

TONE_STYLES = frozendict({"bad": "red", "warn": "yellow", "good": "green"})
_TONE_MARKERS = frozendict(bad="!!", warn="!", good="")
_CHART_HEIGHT, _CHART_WIDTH = 8, 56
"""In character cells."""
_MAX_TICKS = 5
_MAX_TABLE_ROWS = 8
_COLUMN_GAP = 3


def build_terminal_view(
    result: ForecastResult, words: Words, what_if: WhatIfResult | None = None
) -> list[RenderableType]:
    headline, tone = summary.format_answer(result, words)
    notices = [words("common.simulated")] * result.is_simulated + summary.format_cautions(result, words)
    columns = select_main_quantities(result.table)
    days = format_days(result.days, result.forecast.start, result.forecast.level, words)
    return [
        terminal.build_text(summary.format_title(result, words), "bold"),
        terminal.build_text(summary.format_subtitle(result, words), "dim"),
        *(terminal.build_text(notice, "bold yellow") for notice in notices),
        "",
        terminal.build_text(headline, f"bold {TONE_STYLES[tone]}"),
        *(_build_days_view(days, words) if days else ()),
        _build_risk_grid(summary.format_risks(result, words)),
        *filter(None, [summary.format_rh_aim(result, words)]),
        "",
        *_draw_chart(result, columns[0], words),
        *(() if days else _build_values_view(result, columns, words)),
        *_format_record(result, columns[0], words),
        *(_build_what_if_view(format_what_if(what_if, result, words)) if what_if else ()),
        *words.format_credit(result.weather_source),
    ]


def _build_days_view(days: DaysText, words: Words) -> list[RenderableType]:
    """Return a table of the estimates and one of the chances, since a single one would not fit in 80 columns."""
    estimate_rows = [
        [row.label, *(f"{cell.value} ({cell.range})" if cell.range else cell.value for cell in row.estimates)]
        for row in days.rows
    ]
    chance_rows = [
        [row.label, *(terminal.build_text(cell.text, TONE_STYLES.get(cell.tone, "")) for cell in row.chances)]
        for row in days.rows
    ]
    tables: list[tuple[list[str], Sequence[Sequence[object]]]] = [
        (days.estimate_headers, estimate_rows),
        (days.risk_names, chance_rows),
    ]
    return [
        *(part for headers, rows in tables if headers for part in ("", terminal.build_table(["", *headers], rows))),
        terminal.build_text(days.footnote, "dim"),
        "",
        terminal.build_text(words("days.first_day"), "bold"),
    ]


def _build_what_if_view(text: WhatIfText) -> list[RenderableType]:
    return [
        "",
        terminal.build_text(text.title, "bold"),
        *(terminal.build_text(caution, "bold yellow") for caution in text.cautions),
        *filter(None, [text.headline]),
        terminal.build_table(text.headers, text.rows),
        *(("", terminal.build_table(*text.night_table)) if text.night_table else ()),
        terminal.build_text(text.footnote, "dim"),
    ]


def _build_risk_grid(risk_texts: Iterable[RiskText]) -> Table:
    grid = Table.grid(*(Column(overflow="fold") for _ in range(3)), padding=(0, 1))
    for risk_text in risk_texts:
        style = TONE_STYLES[risk_text.tone]
        marker, name = (
            terminal.build_text(_TONE_MARKERS[risk_text.tone], style),
            terminal.build_text(risk_text.name, style),
        )
        grid.add_row(marker, name, risk_text.sentence)
    return grid


def _build_values_view(result: ForecastResult, columns: list[str], words: Words) -> list[RenderableType]:
    """Tabulate `columns`. A derived last column is dropped if the terminal is too narrow for it."""
    headers, rows = build_summary_table(result.table, columns, result.forecast.start, _MAX_TABLE_ROWS, words)
    width = sum(_COLUMN_GAP + max(map(cell_len, cells)) for cells in zip(headers, *rows, strict=True)) - _COLUMN_GAP
    if width > shutil.get_terminal_size().columns and columns[-1] not in result.forecast.targets:
        headers, rows = headers[:-1], [row[:-1] for row in rows]
    footnote = words("forecast.brackets", level=words.format_percent(result.forecast.level))
    return [terminal.build_table(headers, rows), "", terminal.build_text(footnote, "dim")]


def _format_record(result: ForecastResult, target: str, words: Words) -> list[Text]:
    if target not in result.record.index:
        return []
    errors: Any = result.record.loc[target]
    sentence = words(
        "forecast.record.summary",
        name=words.get_label(target),
        mae=words.format_amount(target, errors["mae"], difference=True),
        persistence_mae=words.format_amount(target, errors["persistence_mae"], difference=True),
        duration=words.format_duration(result.record_duration),
    )
    verdict = words("forecast.record.no_better") if errors["mae"] >= errors["persistence_mae"] else ""
    return [terminal.build_text(words.join_sentences([sentence, verdict]), "dim")]


def _draw_chart(result: ForecastResult, target: str, words: Words) -> list[Text]:
    """Draw the forecast of `target` as dots within its shaded interval, with the limits that are in range."""
    table = result.table
    if len(table) == 1:
        return []
    step_indices = np.linspace(0, len(table) - 1, _CHART_WIDTH)
    curves = np.array([np.interp(step_indices, range(len(table)), table[target + suffix]) for suffix in BOUND_SUFFIXES])
    low, high = compute_extent(curves.ravel())

    def scale_to_row(value: Any) -> Any:
        return np.round((value - low) / (high - low) * (_CHART_HEIGHT - 1))

    center, lower, upper = scale_to_row(curves)
    limit_labels = {
        scale_to_row(risk.limit): " " + format_limit_label(risk.kind, target, risk.limit, words)
        for risk in result.risks
        if risk.quantity == target
    }
    row_labels = [words.format_value(target, value) for value in np.linspace(low, high, _CHART_HEIGHT)]
    margin = max(map(len, row_labels))
    lines = [terminal.build_text(words.format_heading(target), "bold")]
    for row in reversed(range(_CHART_HEIGHT)):
        line = Text.assemble((f"{row_labels[row]:>{margin}} ┤", "dim"))
        for column in range(_CHART_WIDTH):
            if center[column] == row:
                line.append("•", "bold cyan")
            elif lower[column] <= row <= upper[column]:
                line.append("░", "dim cyan")
            else:
                line.append("-" if row in limit_labels else " ", "red")
        line.append(limit_labels.get(row, ""), "red")
        line.rstrip()
        lines.append(line)
    return [*lines, *_draw_time_axis(pd.DatetimeIndex(table.index), margin, words), Text()]


def _draw_time_axis(times: pd.DatetimeIndex, margin: int, words: Words) -> list[Text]:
    """Return the axis line and its labels, indented by `margin` cells."""
    first_s, last_s = to_numbers(times[[0, -1]])
    axis_cells, label_line = ["─"] * _CHART_WIDTH, ""
    for tick_s, label in compute_time_ticks(first_s, last_s, _MAX_TICKS, times.tz, words.format_weekday):
        column = round((tick_s - first_s) / (last_s - first_s) * (_CHART_WIDTH - 1))
        axis_cells[column] = "┬"
        label_line += " " * (margin + column - cell_len(label_line)) + label
    return [Text(f"{'':{margin}} └{''.join(axis_cells)}", "dim"), Text(label_line, "dim")]
