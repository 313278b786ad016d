"""The advice page: the actions, the risks under them, and charts of the climate."""

from cloche.forecasting.advice import AdviceResult
from cloche.report.advice.text import format_advice
from cloche.report.forecast.charts import build_forecast_charts
from cloche.report.forecast.summary import format_risks, format_subtitle
from cloche.report.pages import render_template
from cloche.report.words import Words

_CHARTED_COLUMNS = ("air_temp", "air_rh", "heating")


def render_advice_page(result: AdviceResult, words: Words) -> str:
    advised = result.advised
    alternative = (words("what_if.baseline"), result.baseline.table) if result.summary.advised.actions else None
    charts = build_forecast_charts(advised.table, advised.log, advised.limits, result.summary.level, words, alternative)
    return render_template(
        "advice.html",
        words,
        simulated=advised.is_simulated,
        weather_source=advised.weather_source,
        subtitle=format_subtitle(result.baseline, words),
        text=format_advice(result.summary, words),
        risk_texts=format_risks(advised, words),
        charts={name: chart for name, chart in charts.items() if name in _CHARTED_COLUMNS},
        level=result.summary.level,
    )
