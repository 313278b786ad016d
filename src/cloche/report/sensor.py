"""A virtual sensor's estimates and held-out error, as terminal output, a page, a table and a JSON document."""

from typing import Any

import pandas as pd
from rich.console import RenderableType

from cloche.durations import DAY
from cloche.errors import InputError
from cloche.models.diagnostics.frozen import find_frozen_start, mask_frozen
from cloche.models.sensor import VirtualSensor
from cloche.report import terminal
from cloche.report.charts import INK, Chart, Line
from cloche.report.words import Words
lazy from cloche.report.pages import render_template

_RECENT_CHART_PERIOD = 3 * DAY


def build_estimate_table(sensor: VirtualSensor, log: pd.DataFrame) -> pd.DataFrame:
    """Return the target's readings, its estimates, and the readings with gaps and a frozen end filled by them."""
    target, estimates = sensor.target, sensor.estimate(log)
    if not estimates.count():
        raise InputError("report.no_complete_rows", inputs=list(sensor.inputs), target=target)
    readings = log.reindex(columns=[target])[target]
    filled = mask_frozen(readings).fillna(estimates)
    return pd.DataFrame({target: readings, f"{target}_estimate": estimates, f"{target}_filled": filled})


def build_terminal_view(
    sensor: VirtualSensor, table: pd.DataFrame, log: pd.DataFrame, words: Words
) -> list[RenderableType]:
    return [terminal.build_text(_format_title(sensor, words), "bold"), *_format_summary(sensor, table, log, words)]


def render_page(sensor: VirtualSensor, table: pd.DataFrame, log: pd.DataFrame, words: Words) -> str:
    converted = words.convert_unit(sensor.target, table)
    recent = converted.loc[converted.index[-1] - _RECENT_CHART_PERIOD :]
    return render_template(
        "sensor.html",
        words,
        title=_format_title(sensor, words),
        summary=_format_summary(sensor, table, log, words),
        charts=[
            _build_chart(words("sensor.recent"), recent, sensor.target, words),
            _build_chart(words("sensor.whole_log"), converted, sensor.target, words),
        ],
        files=log.attrs.get("files", []),
        simulated=bool(log.attrs.get("simulated")),
    )


def to_document(sensor: VirtualSensor, table: pd.DataFrame, log: pd.DataFrame) -> dict[str, Any]:
    """Return the input of `export.encode_json`."""
    return {
        "model": sensor.model,
        "target": sensor.target,
        "inputs": sensor.inputs,
        "held_out": sensor.record,
        "frozen": _find_frozen_columns(sensor, log),
        "rows": table,
    }


def _find_frozen_columns(sensor: VirtualSensor, log: pd.DataFrame) -> dict[str, pd.Timestamp]:
    """Return the time of the last change for the target and each input that seems frozen."""
    columns = (sensor.target, *sensor.inputs)
    return {column: start for column in columns if column in log and (start := find_frozen_start(log[column]))}


def _format_title(sensor: VirtualSensor, words: Words) -> str:
    return words("sensor.title", target=words.get_label(sensor.target), model=sensor.model)


def _format_summary(sensor: VirtualSensor, table: pd.DataFrame, log: pd.DataFrame, words: Words) -> list[str]:
    target, record = sensor.target, sensor.record
    estimates, is_missing = table[f"{target}_estimate"], table[target].isna()
    sentences = [
        words("sensor.inputs", inputs=words.join_items(sensor.inputs)),
        words(
            "sensor.record",
            mae=words.format_amount(target, record["mae"], difference=True),
            rmse=words.format_amount(target, record["rmse"], difference=True),
            baseline_mae=words.format_amount(target, record["usual_mae"], difference=True),
            count=f"{record['rows']:,}",
            first=words.format_datetime(record["first"]),
            last=words.format_datetime(record["last"]),
        ),
    ]
    if record["mae"] >= record["usual_mae"]:
        sentences.append(words("sensor.no_better"))
    if is_missing.any():
        filled_count, missing_count = estimates[is_missing].count(), is_missing.sum()
        sentences.append(words("sensor.filled", filled=f"{filled_count:,}", missing=f"{missing_count:,}"))
    latest_time = estimates.dropna().index[-1]
    latest_value = words.format_amount(target, estimates[latest_time])
    sentences.append(words("sensor.latest", value=latest_value, time=words.format_datetime(latest_time)))
    for column, frozen_start in _find_frozen_columns(sensor, log).items():
        key = "sensor.frozen_target" if column == target else "sensor.frozen_input"
        sentences.append(words(key, name=words.get_label(column), time=words.format_datetime(frozen_start)))
    return sentences


def _build_chart(title: str, table: pd.DataFrame, target: str, words: Words) -> Chart:
    lines = [
        Line(table.index, table[target], words("common.measured"), INK, width=1.25),
        Line(table.index, table[f"{target}_estimate"], words("sensor.estimate"), width=1.25),
    ]
    return Chart(title, lines, y_label=words.format_heading(target))
