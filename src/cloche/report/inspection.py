"""How a log was read, as terminal output, a page and a JSON document."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.console import RenderableType

from cloche.messages import Message
from cloche.quantities import MEASURED_QUANTITIES, TARGETS
from cloche.report import terminal
from cloche.report.charts import Chart, HeatMap, Line
from cloche.report.words import BLANK, Words
lazy from cloche.report.pages import render_template

_MAX_CHARTS = 40
_MAX_GAP_MAP_BINS = 120
_MIN_GAP_PERCENTAGE = 40
"""The shade of a bin that has any gap, so that one missing row in a year is visible."""
_OUTDOOR_COUNTERPARTS = frozendict(air_temp="out_temp", air_rh="out_rh", par="out_par", light="out_light")
"""Each indoor column shares its chart with this outdoor one."""


class _Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def build_terminal_view(log: pd.DataFrame, words: Words) -> list[RenderableType]:
    problems = [f"- {line}" for line in _format_problems(log, words)]
    return [
        terminal.build_text(words.join_items(log.attrs["files"]), "bold"),
        _format_summary(log, words),
        "",
        terminal.build_table(*_build_source_table(log, words), left=(0, 1, 2), title=words("inspection.columns")),
        "",
        terminal.build_table(*_build_statistics_table(log, words), title=words("inspection.readings")),
        "",
        terminal.build_text(words("inspection.problems"), "bold"),
        *(problems or [words("inspection.no_problems")]),
    ]


def render_page(log: pd.DataFrame, words: Words) -> str:
    readings = _drop_attrs(log)
    paired_columns = {outdoor for indoor, outdoor in _OUTDOOR_COUNTERPARTS.items() if indoor in readings}
    chart_columns = [column for column in readings.columns if column not in paired_columns][:_MAX_CHARTS]
    charts = {column: _build_chart(readings, column, words) for column in chart_columns}
    main_columns = [column for column in charts if column in MEASURED_QUANTITIES] or list(charts)
    return render_template(
        "inspection.html",
        words,
        files=log.attrs["files"],
        summary=_format_summary(log, words),
        problems=_format_problems(log, words),
        source_table=_build_source_table(log, words),
        statistics_table=_build_statistics_table(log, words),
        gap_map=_build_gap_map(readings, words),
        charts=[charts[column] for column in main_columns],
        other_charts=[chart for column, chart in charts.items() if column not in main_columns],
    )


def to_document(log: pd.DataFrame) -> dict[str, Any]:
    """Return the input of `export.encode_json`: the log's extent and its `attrs`."""
    attrs = {str(key): value for key, value in log.attrs.items()}
    return {"start": log.index[0], "end": log.index[-1], "rows": len(log), **attrs}


def format_faults(label: str, counts: Mapping[str, int], words: Words) -> str:
    """Describe the readings that were dropped from the column `label`. `counts` is by kind of fault."""
    kinds = [words(f"inspection.fault.{kind}", count=f"{count:,}") for kind, count in counts.items()]
    return words("inspection.dropped", names=label, kinds=words.join_items(kinds))


def format_notes(log: pd.DataFrame, words: Words) -> list[str]:
    """Word the reader's notes in `log.attrs`."""
    return [_format_note(note, words) for note in log.attrs.get("notes", [])]


def _format_note(note: Mapping[str, Any], words: Words) -> str:
    return words.format_message(Message.from_document(note["message"])) if "message" in note else str(note["text"])


def _drop_attrs(log: pd.DataFrame) -> pd.DataFrame:
    """Return the readings without `attrs`, which pandas would deep-copy at every operation."""
    return pd.DataFrame(log.to_numpy(), log.index, log.columns, copy=False)


def _format_summary(log: pd.DataFrame, words: Words) -> str:
    step, zone, date_order = pd.Timedelta(log.attrs["step"]), log.attrs["zone"], log.attrs["date_order"]
    period = words(
        "inspection.period",
        count=f"{len(log):,}",
        step=words.format_duration(step) if step >= pd.Timedelta(minutes=1) else log.attrs["step"],
        start=words.format_datetime(log.index[0]),
        end=words.format_datetime(log.index[-1]),
        duration=words.format_duration(len(log) * step),
    )
    clock = words("inspection.zone", zone=zone) if zone else words("inspection.wall_clock")
    return words.join_sentences([period, clock, words(f"inspection.date_order.{date_order}") if date_order else ""])


def _build_source_table(log: pd.DataFrame, words: Words) -> _Table:
    """Tabulate each source column with the name that it was given, and the reason."""
    rows = []
    for column in log.attrs["columns"]:
        reason = words(f"inspection.reason.{column['reason']}")
        if "from" in column:
            reason = words("inspection.converted", reason=reason, old=column["from"], new=column["unit"])
        rows.append([column["source"], column["name"] or BLANK, reason])
    return _Table([words(f"inspection.header.{key}") for key in ("source", "name", "reason")], rows)


def _build_statistics_table(log: pd.DataFrame, words: Words) -> _Table:
    readings = _drop_attrs(log)
    source_units = {column["name"]: column["unit"] for column in log.attrs["columns"] if "unit" in column}
    # Rounding down keeps a column with a gap from being shown as 100 % filled.
    filled_fractions = np.floor(readings.notna().mean() * 1000) / 1000
    statistics = zip(readings.columns, readings.min(), readings.mean(), readings.max(), filled_fractions, strict=True)
    rows = [
        [
            column,
            words.get_unit(column) or source_units.get(column, ""),
            *(words.format_value(column, value) for value in values),
            words.format_percent(filled_fraction, 1),
        ]
        for column, *values, filled_fraction in statistics
    ]
    header_keys = ("column", "unit", "minimum", "mean", "maximum", "filled")
    return _Table([words(f"inspection.header.{key}") for key in header_keys], rows)


def _format_problems(log: pd.DataFrame, words: Words) -> list[str]:
    faults = [
        words.join_sentences([format_faults(column, counts, words), _format_dropped_runs(log, column, words)])
        for column, counts in log.attrs["faults"].items()
    ]
    return [*faults, *_format_gaps(log, words), *format_notes(log, words)]


def _format_dropped_runs(log: pd.DataFrame, column: str, words: Words) -> str:
    """List the values and the times of the readings that were dropped from `column`, in the log's units."""
    runs = log.attrs["dropped"].get(column, [])
    items = [
        words(
            "inspection.run",
            value=BLANK if run["value"] is None else f"{run['value']:g}",
            count=f"{run['count']:,}",
            start=words.format_datetime(pd.Timestamp(run["start"])),
            end=words.format_datetime(pd.Timestamp(run["end"])),
        )
        for run in runs
    ]
    is_complete = sum(run["count"] for run in runs) == sum(log.attrs["faults"][column].values())
    key = "inspection.all_runs" if is_complete else "inspection.some_runs"
    return words(key, runs=words("inspection.run_separator").join(items)) if items else ""


def _format_gaps(log: pd.DataFrame, words: Words) -> list[str]:
    """Describe the gaps in `log.attrs`. Columns with identical gaps share a line."""
    columns_by_gaps = defaultdict[tuple[Any, ...], list[str]](list)
    for column, gaps in log.attrs["gaps"].items():
        columns_by_gaps[gaps["count"], gaps["rows"], *map(pd.Timestamp, gaps["longest"])].append(column)
    step = pd.Timedelta(log.attrs["step"])
    return [
        words(
            "inspection.gap" if gap_count == 1 else "inspection.gaps",
            names=words.join_items(columns),
            count=f"{gap_count:,}",
            total=words.format_duration(row_count * step),
            longest=words.format_duration(longest_end - longest_start + step),
            time=words.format_datetime(longest_start),
        )
        for (gap_count, row_count, longest_start, longest_end), columns in columns_by_gaps.items()
    ]


def _build_chart(log: pd.DataFrame, column: str, words: Words) -> Chart:
    labels = {column: ""}
    if (outdoor := _OUTDOOR_COUNTERPARTS.get(column)) and outdoor in log:
        labels = {name: words.get_label(name) for name in (column, outdoor)}
    lines = [
        Line(log.index, words.convert_unit(name, log[name].to_numpy()), label, width=1)
        for name, label in labels.items()
    ]
    return Chart(words.format_heading(column), lines, height=170 if column in TARGETS else 110)


def _build_gap_map(log: pd.DataFrame, words: Words) -> HeatMap | None:
    """Map the percentage of missing rows in equal time bins, for each column with gaps. Return None without gaps."""
    is_missing = log.isna()
    is_missing = is_missing[is_missing.columns[is_missing.any()][:_MAX_CHARTS]]
    if is_missing.empty:
        return None
    bin_rows = math.ceil(len(log) / _MAX_GAP_MAP_BINS)
    percentages = (is_missing.groupby(np.arange(len(log)) // bin_rows).mean() * 100).set_axis(log.index[::bin_rows])
    percentages = percentages.mask(percentages > 0, percentages.clip(lower=_MIN_GAP_PERCENTAGE))
    return HeatMap(words("inspection.missing"), percentages.T, value_label=words("inspection.empty"), limits=(0, 100))
