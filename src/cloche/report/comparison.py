"""A comparison of models as terminal output, a page and a JSON document."""

from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from rich.console import RenderableType

from cloche.evaluate import bootstrap, ranking
from cloche.evaluate.comparison import Comparison
from cloche.report import terminal
from cloche.report.charts import COLOURS, GREY, INK, Band, Chart, Line, Mark
from cloche.report.words import BLANK, Words
from cloche.weather.forecast import WeatherSource
lazy from cloche.report.pages import render_template

_VERDICT_KEYS = frozendict(
    {ranking.SIGNIFICANT: "clear", ranking.NOT_SIGNIFICANT: "unclear", ranking.TOO_FEW_DAYS: "too_few_days"}
)
_SAMPLE_HORIZON_COUNT = 5
_MIN_SAMPLE_HORIZON = pd.Timedelta(hours=6)
"""The sample chart covers `_SAMPLE_HORIZON_COUNT` horizons, each counted as at least this long."""
_MAX_HORIZON_IN_MINUTES = pd.Timedelta(hours=2)
"""Beyond it, the error chart's axis is in hours."""


class _Table(NamedTuple):
    headers: list[str]
    rows: list[list[Any]]
    left: tuple[int, ...]
    """The indices of the left-aligned columns."""


class _TargetSection(NamedTuple):
    heading: str
    overall_scores: _Table
    scores_by_lead: _Table
    error_chart: Chart | None
    sample_chart: Chart


def build_terminal_view(result: Comparison, words: Words) -> list[RenderableType]:
    notices = [terminal.build_text(words("common.simulated"), "yellow")] if result.reading.get("simulated") else []
    return [
        *notices,
        terminal.build_text(_format_headline(result, words), "bold"),
        _format_setup(result, words),
        "",
        terminal.build_table(*_build_ranking_table(result, _format_verdict, words)),
        "",
        terminal.build_table(*_build_mae_table(result, words), title=words("comparison.mean_errors")),
        "",
        terminal.build_text(words("comparison.legend", level=words.format_percent(result.level)), "dim"),
        *words.format_credit(WeatherSource.from_attrs(result.reading)),
    ]


def render_page(result: Comparison, words: Words) -> str:
    models = list(result.ranking["model"])
    palette = cycle(COLOURS)
    colours = {model: GREY if model == "persistence" else next(palette) for model in models}
    sections = [
        _TargetSection(
            heading=words.format_heading(str(target)),
            overall_scores=_build_score_table(scores[scores["lead"] == ranking.ALL], words),
            scores_by_lead=_build_lead_score_table(scores[scores["lead"] != ranking.ALL], words),
            error_chart=_build_error_chart(result, str(target), colours, words),
            sample_chart=_build_sample_chart(result, str(target), models[0], words),
        )
        for target, scores in result.scores.groupby("target", sort=False)
    ]
    training_key = "comparison.trained" if result.folds > 1 else "comparison.trained_once"
    return render_template(
        "comparison.html",
        words,
        simulated=bool(result.reading.get("simulated")),
        weather_source=WeatherSource.from_attrs(result.reading),
        files=result.reading.get("files", []),
        setup=_format_setup(result, words),
        headline=_format_headline(result, words),
        ranking=_build_ranking_table(result, _format_verdict_with_p_value, words),
        level=words.format_percent(result.level),
        sections=sections,
        training_summary=words(training_key, time=words.format_datetime(result.starts[0]), count=result.folds - 1),
        point_count=f"{result.ranking['points'].iloc[0]:,}",
        has_blank_mape=result.scores["mape"].isna().any(),
    )


def to_document(result: Comparison) -> dict[str, Any]:
    """Return the input of `export.encode_json`."""
    source = WeatherSource.from_attrs(result.reading)
    return {
        "files": result.reading.get("files", []),
        "simulated": bool(result.reading.get("simulated")),
        "horizon_minutes": result.horizon,
        "level": result.level,
        "folds": result.folds,
        "replayed": result.replayed,
        "weather_source": source and source.to_document(),
        "ranking": result.ranking,
        "scores": result.scores,
        "by_step": result.by_step,
        "starts": result.starts,
    }


def _format_headline(result: Comparison, words: Words) -> str:
    best = result.ranking.iloc[0]
    if best["model"] == "persistence":
        return words("comparison.no_winner")
    winner = words("comparison.winner", model=best["model"], skill=words.format_percent(best["skill"]))
    significance = words(
        f"comparison.{_VERDICT_KEYS[best['verdict']]}",
        model=best["next_model"],
        min_days=bootstrap.count_min_days(result.horizon),
        days=best["days"],
    )
    return words.join_sentences([winner, significance])


def _format_setup(result: Comparison, words: Words) -> str:
    setup = words(
        "comparison.setup",
        count=len(result.starts),
        horizon=words.format_duration(result.horizon),
        first=words.format_datetime(result.starts[0]),
        last=words.format_datetime(result.starts[-1]),
    )
    replayed = (words(f"comparison.replayed.{name}") for name in result.replayed)
    optimism = words("comparison.fetched_weather") if WeatherSource.from_attrs(result.reading) else ""
    return words.join_sentences([setup, *replayed, optimism])


def _build_ranking_table(
    result: Comparison, format_verdict: Callable[[pd.Series[Any], Words], str], words: Words
) -> _Table:
    header_keys = ("skill", "lead_over_next", "coverage", "training", "forecasting")
    rows = [
        [
            f"{row['rank']}. {row['model']}",
            words.format_percent(row["skill"], 1),
            format_verdict(row, words),
            words.format_percent(row["coverage"]),
            _format_run_time(row["train_seconds"], words),
            _format_run_time(row["forecast_seconds"], words),
        ]
        for _, row in result.ranking.iterrows()
    ]
    return _Table([words("common.model"), *(words(f"comparison.{key}") for key in header_keys)], rows, (0, 2))


def _build_mae_table(result: Comparison, words: Words) -> _Table:
    """Tabulate MAE with a row for each target and model and a column for each lead band. Each minimum is bold."""
    overall_lead, *band_leads = dict.fromkeys(result.scores["lead"])
    leads = [*band_leads, overall_lead]
    rows = []
    for target, scores in result.scores.groupby("target", sort=False):
        errors = scores.pivot_table(index="model", columns="lead", values="mae")
        errors = errors.reindex(index=result.ranking["model"], columns=leads)
        for row_index, (model, row) in enumerate(errors.iterrows()):
            cells = [
                terminal.build_text(
                    _format_error(str(target), error, words), "bold green" if error == min_error else ""
                )
                for error, min_error in zip(row, errors.min(), strict=True)
            ]
            rows.append([words.format_heading(str(target)) if row_index == 0 else "", model, *cells])
    return _Table(["", words("common.model"), *(_format_lead(lead, words) for lead in leads)], rows, (0, 1))


def _build_score_table(scores: pd.DataFrame, words: Words) -> _Table:
    header_keys = ("skill", "coverage", "lead_over_next")
    headers = [words("common.model"), "MAE", "RMSE", "MAPE", "R²", *(words(f"comparison.{key}") for key in header_keys)]
    rows = [
        [
            row["model"],
            _format_error(row["target"], row["mae"], words),
            _format_error(row["target"], row["rmse"], words),
            words.format_percent(row["mape"] / 100, 1),
            words.format_number(row["r2"], 2),
            words.format_percent(row["skill"]),
            words.format_percent(row["coverage"]),
            _format_verdict(row, words),
        ]
        for _, row in scores.iterrows()
    ]
    return _Table(headers, rows, (0, len(headers) - 1))


def _build_lead_score_table(scores: pd.DataFrame, words: Words) -> _Table:
    """Return the score table with a first column that names each lead band on its first row."""
    table = _build_score_table(scores, words)
    rows = [
        [_format_lead(lead, words) if rank == 1 else "", *row]
        for lead, rank, row in zip(scores["lead"], scores["rank"], table.rows, strict=True)
    ]
    return _Table([words("comparison.lead"), *table.headers], rows, (0, *(index + 1 for index in table.left)))


def _build_error_chart(result: Comparison, target: str, colours: Mapping[str, str], words: Words) -> Chart | None:
    """Plot MAE against lead time for each model in `colours`. Return None for a horizon of one step."""
    errors = result.by_step[result.by_step["target"] == target].pivot_table("mae", "lead_minutes", "model")
    if len(errors) < 2:
        return None
    is_in_hours = result.horizon > _MAX_HORIZON_IN_MINUTES
    leads = errors.index / (60 if is_in_hours else 1)
    errors = words.convert_unit(target, errors, difference=True)
    label, unit = words("comparison.mean_error"), words.get_unit(target)
    return Chart(
        words("comparison.error_chart", quantity=words.get_label(target)),
        [Line(leads, errors[model], model, colour, dashed=model == "persistence") for model, colour in colours.items()],
        x_label=words("comparison.hours_ahead" if is_in_hours else "comparison.minutes_ahead"),
        y_label=words("common.with_unit", name=label, unit=unit) if unit else label,
        include_zero=True,
    )


def _build_sample_chart(result: Comparison, target: str, model: str, words: Words) -> Chart:
    """Plot the last few non-overlapping forecasts of `model` over the readings."""
    points = result.forecasts(model, target)
    starts = pd.DatetimeIndex(points.dropna()["start"].unique())
    earliest_start = starts[-1] - _SAMPLE_HORIZON_COUNT * max(result.horizon, _MIN_SAMPLE_HORIZON)
    sample_starts = [starts[-1]]
    for start in starts[starts >= earliest_start][::-1]:
        if start + result.horizon < sample_starts[-1]:
            sample_starts.append(start)
    measured = result.measured[target].loc[sample_starts[-1] : sample_starts[0] + result.horizon]
    sample = points[points["start"].isin(sample_starts)].set_index("time").reindex(measured.index)
    center, lower, upper = (words.convert_unit(target, sample[column]) for column in ("forecast", "lower", "upper"))
    marks: list[Mark] = [
        Band(
            sample.index, lower, upper, words("comparison.range", level=words.format_percent(result.level)), COLOURS[0]
        ),
        Line(measured.index, words.convert_unit(target, measured), words("common.measured"), INK, width=1.25),
        Line(sample.index, center, words("common.forecast"), COLOURS[0]),
    ]
    title = words("comparison.sample_chart", quantity=words.get_label(target), model=model)
    return Chart(title, marks, y_label=words.get_unit(target))


def _format_verdict(row: pd.Series[Any], words: Words) -> str:
    return words(f"comparison.verdict.{_VERDICT_KEYS[row['verdict']]}") if row["verdict"] in _VERDICT_KEYS else ""


def _format_verdict_with_p_value(row: pd.Series[Any], words: Words) -> str:
    verdict, p_value = _format_verdict(row, words), row["p_value"]
    if not verdict or np.isnan(p_value):
        return verdict
    return words("comparison.with_p", verdict=verdict, p="p<0.001" if p_value < 0.001 else f"p={p_value:.3f}")


def _format_error(target: str, error: float, words: Words) -> str:
    """Format `error` with three digits, because models can differ by less than a sensor's resolution."""
    value = words.convert_unit(target, error, difference=True)
    return words.format_number(value, 2 if value < 10 else 1 if value < 100 else 0)


def _format_lead(lead: str, words: Words) -> str:
    if lead == ranking.ALL:
        return words("comparison.all_leads")
    return words("comparison.lead_band", hours=lead.removesuffix("h").replace("-", "–"))


def _format_run_time(seconds: float, words: Words) -> str:
    if np.isnan(seconds):
        return BLANK
    if seconds < 0.1:
        return words("comparison.milliseconds", number=words.format_number(1000 * seconds, 0))
    return words("comparison.seconds", number=words.format_number(seconds, 1))
