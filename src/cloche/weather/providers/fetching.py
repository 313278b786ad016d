"""A location's past and coming weather as a frame, through the cache."""

import logging
import os
import time
from dataclasses import replace
from numbers import Integral

import pandas as pd

from cloche.durations import DAY_S, HOUR_S
from cloche.errors import InputError
from cloche.messages import Message, Option
from cloche.weather.covariates import select_weather_columns
from cloche.weather.forecast import OPEN_METEO, WeatherForecast, WeatherSource
from cloche.weather.location import Location
from cloche.weather.providers.cache import MAX_FILE_AGE_S, ResponseCache
from cloche.weather.providers.client import DEFAULT_TIMEOUT_S, WeatherClient, create_client
from cloche.weather.providers.met_norway import MetNorwayClient
from cloche.weather.providers.open_meteo import MAX_FORECAST_DAYS, MAX_PAST_DAYS, OpenMeteoClient
from cloche.weather.providers.transport import WeatherError

logger = logging.getLogger(__name__)

MAX_HISTORY_DAYS = 3653
RETAINED_PAST_DAYS = 50
"""Open-Meteo's forecast API accepts 92 past days, but may have only nulls beyond about two months."""
MAX_RETAINED_LEAD_S = 2 * DAY_S
"""A cached forecast from MET Norway serves as past weather for this long after its issue."""


def fetch_weather(
    latitude: float,
    longitude: float,
    past_days: int = 30,
    forecast_days: int = 9,
    *,
    provider: str = OPEN_METEO,
    api_key: str | None = None,
    contact: str | None = None,
    url: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> pd.DataFrame:
    """Fetch hourly `out_temp`, `out_rh`, `out_radiation` and `out_wind`, for `add_past_weather` and `Model.forecast`.

    The data is under CC BY 4.0, and Open-Meteo's free tier is for non-commercial use only. Responses are cached.
    A failed request raises an `InputError`. Open-Meteo's radiation is at the half hours, where the rest is NaN.

    Args:
        past_days: The number of days before today. MET Norway has only what earlier calls left in the cache.
        forecast_days: The number of days from today's midnight, up to 16. MET Norway always gives about 9.
        provider: "open-meteo" or "met-norway".
        api_key: A paid Open-Meteo key. The default is $CLOCHE_WEATHER_API_KEY.
        contact: Your e-mail address or website, which MET Norway requires.
        url: The forecast endpoint of a self-hosted server or a proxy. The default is $CLOCHE_WEATHER_URL.
    """
    for name, value, minimum, maximum in (
        ("past_days", past_days, 0, MAX_HISTORY_DAYS),
        ("forecast_days", forecast_days, 1, MAX_FORECAST_DAYS),
    ):
        if not (isinstance(value, Integral) and minimum <= int(value) <= maximum):
            raise InputError(
                "providers.invalid_day_count", option=Option(name), minimum=minimum, maximum=maximum, value=repr(value)
            )
    client = create_client_from_environment(provider, api_key=api_key, contact=contact, url=url, timeout_s=timeout_s)
    return fetch_frame(client, Location.from_degrees(latitude, longitude), int(past_days), int(forecast_days))


def create_client_from_environment(
    provider: str,
    *,
    api_key: str | None = None,
    contact: str | None = None,
    url: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> WeatherClient:
    """Like `create_client`, with the defaults of `api_key` and `url` from the environment."""
    api_key, url = api_key or os.environ.get("CLOCHE_WEATHER_API_KEY"), url or os.environ.get("CLOCHE_WEATHER_URL")
    return create_client(provider, api_key=api_key or None, contact=contact, url=url or None, timeout_s=timeout_s)


def fetch_frame(client: WeatherClient, location: Location, past_days: int, forecast_days: int) -> pd.DataFrame:
    """Return the weather from `past_days` before today to `forecast_days` after its start. Those may be negative."""
    if isinstance(client, MetNorwayClient):
        forecast = _fetch_from_met_norway(client, location)
    else:
        forecast = _fetch_from_open_meteo(client, location, past_days, forecast_days)
    times_s, rows = zip(*forecast.rows, strict=True)
    index = pd.to_datetime(times_s, unit="s", utc=True).tz_convert(forecast.zone_name or "UTC").as_unit("us")
    frame = pd.DataFrame(list(rows), index.rename("time"), dtype=float)
    frame = frame[list(select_weather_columns(list(frame.columns)))]
    frame.attrs = WeatherSource(
        client.provider, location.latitude, location.longitude, forecast.zone_name, client.is_non_commercial
    ).to_attrs()
    return frame


def _fetch_from_met_norway(client: MetNorwayClient, location: Location) -> WeatherForecast:
    def fetch_and_merge(previous: WeatherForecast | None) -> WeatherForecast:
        forecast = client.fetch_forecast(location, 0, 0, previous)
        if previous is None:
            return forecast
        start_s = forecast.issued_at - MAX_PAST_DAYS * DAY_S
        end_s = min(forecast.rows[0][0], previous.issued_at + MAX_RETAINED_LEAD_S)
        return replace(forecast, rows=[row for row in previous.rows if start_s <= row[0] < end_s] + forecast.rows)

    return ResponseCache(client).get_or_fetch(location, HOUR_S, fetch_and_merge)


def _fetch_from_open_meteo(
    client: OpenMeteoClient, location: Location, past_days: int, forecast_days: int
) -> WeatherForecast:
    """Fetch from the forecast API, and from the archive what precedes its first value."""
    start_s, end_s = time.time() - past_days * DAY_S, time.time() + forecast_days * DAY_S
    if forecast_days < -RETAINED_PAST_DAYS:
        return _fetch_history(client, location, start_s, end_s)
    day_counts = min(max(past_days, 0), MAX_PAST_DAYS), min(max(forecast_days, 1), MAX_FORECAST_DAYS)
    recent = ResponseCache(client).get_or_fetch(
        (location, day_counts), HOUR_S, lambda _: client.fetch_forecast(location, *day_counts)
    )
    first_time_s = recent.rows[0][0]
    if first_time_s <= start_s + DAY_S:
        return recent
    try:
        history = _fetch_history(client, location, start_s, first_time_s)
    except WeatherError as error:
        first_time = pd.Timestamp(first_time_s, unit="s", tz=recent.zone_name)
        logger.warning(Message("providers.history_unavailable", time=first_time, cause=error.message))
        return recent
    return replace(recent, rows=[row for row in history.rows if row[0] < first_time_s] + recent.rows)


def _fetch_history(client: OpenMeteoClient, location: Location, start_s: float, end_s: float) -> WeatherForecast:
    """Fetch whole months, so that the cache serves the same log on the following days."""
    first_month, last_month = (pd.Timestamp(time_s, unit="s").to_period("M") for time_s in (start_s, end_s))
    dates = first_month.start_time.date(), min(last_month.end_time, pd.Timestamp(time.time() - DAY_S, unit="s")).date()
    try:
        history = ResponseCache(client).get_or_fetch(
            (location, dates), MAX_FILE_AGE_S, lambda _: client.fetch_history(location, *dates)
        )
    except WeatherError as error:
        raise WeatherError(Message("providers.archive_failed", cause=error.message)) from None
    return replace(history, rows=[row for row in history.rows if row[0] >= start_s - DAY_S] or history.rows)
