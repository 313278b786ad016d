"""The sentences about a forecast that its terminal view, its page and its JSON share."""

from cloche.forecasting.forecast import ForecastResult
from cloche.report.cautions import format_caution
from cloche.report.risks import RiskText, format_headline, format_risk, sort_by_grade
from cloche.report.words import Words


def format_title(result: ForecastResult, words: Words) -> str:
    start = words.format_datetime(result.forecast.start)
    return words("forecast.title", duration=words.format_duration(result.horizon), start=start)


def format_subtitle(result: ForecastResult, words: Words) -> str:
    """Return the files, the crop, the model and the use of a weather forecast, in one line."""
    forecast = result.forecast
    parts = [
        words.join_items(result.log.attrs.get("files", [])),
        words.join_items(profile.get_title(words.lang) for profile in result.crop_profiles)
        or words("forecast.no_crop"),
        words("forecast.model", name=" + ".join(forecast.members)),
        words("forecast.with_weather" if forecast.used_weather else "forecast.without_weather"),
        words("what_if.with_plan") if forecast.used_plan else "",
    ]
    return " · ".join(filter(None, parts))


def format_answer(result: ForecastResult, words: Words) -> tuple[str, str]:
    """Return the headline over the whole horizon, and its tone."""
    return format_headline(result.risks, result.horizon, words, result.cautions, result.days)


def format_risks(result: ForecastResult, words: Words) -> list[RiskText]:
    """Return the text of each risk in the first 24 hours, from the highest grade to the lowest."""
    return [format_risk(risk, result.forecast.start, words) for risk in sort_by_grade(result.first_day_risks)]


def format_cautions(result: ForecastResult, words: Words) -> list[str]:
    return [format_caution(caution, result.forecast.start, words) for caution in result.cautions]


def format_rh_aim(result: ForecastResult, words: Words) -> str:
    """Return how much of the RH forecast lies within the growth stage's `rh_aim`, or "" if there is none."""
    if result.limits.rh_aim is None or "air_rh" not in result.table:
        return ""
    low, high = result.limits.rh_aim
    percent = words.format_percent(result.table["air_rh"].between(low, high).mean())
    return words("forecast.within_aim", low=f"{low:g}", high=f"{high:g}", percent=percent)
