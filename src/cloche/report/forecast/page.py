"""The forecast page: the risks, the charts, the model's record and the problems in the data."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from cloche.forecasting.forecast import RECENT_PERIOD, ForecastResult
from cloche.forecasting.what_if import WhatIfResult
from cloche.report.forecast import summary
from cloche.report.forecast.charts import build_forecast_charts
from cloche.report.forecast.days import format_days
from cloche.report.forecast.table import build_summary_table, select_main_quantities
from cloche.report.forecast.what_if import format_what_if
from cloche.report.inspection import format_faults, format_notes
from cloche.report.pages import render_template
from cloche.report.words import Words

_MAX_TABLE_ROWS = 24


def render_forecast_page(result: ForecastResult, words: Words, what_if: WhatIfResult | None = None) -> str:
    """Return the page of `result`, which is the baseline or the plan of `what_if` if that is given."""
    table, forecast, task = result.table, result.forecast, result.model.task
    headline, tone = summary.format_answer(result, words)
    columns = select_main_quantities(table)
    columns += [
        name for name in ("dew_point", "leaf_margin", "humidity_deficit") if name in table and name not in columns
    ]
    is_planned = what_if is not None and forecast is not what_if.baseline.forecast
    alternative = None
    if what_if and what_if.has_plan:
        other = what_if.baseline if is_planned else what_if.planned
        alternative = words("what_if.baseline" if is_planned else "what_if.planned"), other.table
    return render_template(
        "forecast.html",
        words,
        result=result,
        simulated=result.is_simulated,
        weather_source=result.weather_source,
        title=summary.format_title(result, words),
        subtitle=summary.format_subtitle(result, words),
        cautions=summary.format_cautions(result, words),
        headline=headline,
        tone=tone,
        days=format_days(result.days, forecast.start, forecast.level, words),
        risk_texts=summary.format_risks(result, words),
        rh_aim=summary.format_rh_aim(result, words),
        charts=build_forecast_charts(table, result.log, result.limits, forecast.level, words, alternative),
        what_if=what_if and format_what_if(what_if, result, words),
        is_planned=is_planned,
        summary_table=build_summary_table(table, columns, forecast.start, _MAX_TABLE_ROWS, words),
        record_duration=words.format_duration(result.record_duration),
        model_horizon=words.format_duration(task.steps * task.step),
        problems=format_data_problems(result.log, task.targets, task.step, words),
    )


def format_data_problems(log: pd.DataFrame, targets: tuple[str, ...], step: pd.Timedelta, words: Words) -> list[str]:
    """Return a line for the recent gaps of `targets`, for each column's faults, and for each note of the reader."""
    faults = log.attrs.get("faults", {})
    return [
        *_format_recent_gaps(log, targets, step, words),
        *(format_faults(words.get_label(column), counts, words) for column, counts in faults.items()),
        *format_notes(log, words),
    ]


def _format_recent_gaps(log: pd.DataFrame, targets: Iterable[str], step: pd.Timedelta, words: Words) -> list[str]:
    """Describe the gaps within `RECENT_PERIOD`. Targets with identical gaps share a line."""
    period = min(RECENT_PERIOD, log.index[-1] - log.index[0] + step)
    times = pd.date_range(end=log.index[-1], periods=period // step, freq=step)
    labels_by_gaps = defaultdict[tuple[int, int, pd.Timestamp], list[str]](list)
    for target in targets:
        is_missing = log[target].reindex(times).isna()
        if is_missing.any():
            run_lengths = is_missing.groupby((~is_missing).cumsum()).cumsum()
            longest_steps = int(run_lengths.max())
            longest_start = times[int(run_lengths.argmax()) - longest_steps + 1]
            labels_by_gaps[int(is_missing.sum()), longest_steps, longest_start].append(words.get_label(target))
    return [
        words(
            "forecast.problems.gaps" if missing_steps > longest_steps else "forecast.problems.gap",
            names=words.join_items(labels),
            missing=words.format_duration(missing_steps * step),
            duration=words.format_duration(len(times) * step),
            longest=words.format_duration(longest_steps * step),
            time=words.format_datetime(longest_start),
        )
        for (missing_steps, longest_steps, longest_start), labels in labels_by_gaps.items()
    ]
