"""A client of MET Norway's Locationforecast 2.0. It has no past weather, no radiation and no time zone."""

import logging
import math
import time
from dataclasses import dataclass, replace
from datetime import datetime
from http import HTTPStatus
from typing import Any, ClassVar
lazy from importlib import metadata

import numpy as np

from cloche.arrays import Array
from cloche.climate.air import saturation_pressure
from cloche.durations import DAY_S, HOUR_S
from cloche.messages import Message
from cloche.weather.forecast import MET_NORWAY, WeatherForecast, WeatherRows
from cloche.weather.history import interpolate_short_gaps
from cloche.weather.location import Location
from cloche.weather.providers.transport import WeatherError, parse_delay_s, send_request

logger = logging.getLogger(__name__)

NAME = "MET Norway"
URL = "https://api.met.no/weatherapi/locationforecast/2.0/complete"
"""Unlike `compact`, it has the temperature's extremes between the 6-hourly times that follow the first days."""
PERIOD_S = 6 * HOUR_S
WARMEST_SOLAR_HOUR = 14.5
MAX_SPAN_S = 16 * DAY_S

type _Entries = dict[int, dict[str, Any]]
"""The `data` object for each Unix time, in ascending order."""


@dataclass(frozen=True)
class MetNorwayClient:
    provider: ClassVar[str] = MET_NORWAY
    is_non_commercial: ClassVar[bool] = False
    contact: str
    """An e-mail address or a website, which the terms of service require in the User-Agent header."""
    url: str | None
    timeout_s: float

    def fetch_forecast(
        self, location: Location, past_days: int, forecast_days: int, previous: WeatherForecast | None = None
    ) -> WeatherForecast:
        """Fetch the whole forecast, of about nine days. The `previous` one is reused while it is valid."""
        if previous and (previous.expires_at or 0) > time.time():
            return previous
        headers = {"User-Agent": f"cloche/{metadata.version('cloche')} {self.contact}"}
        if previous and previous.last_modified:
            headers["If-Modified-Since"] = previous.last_modified
        query = {"lat": str(location.latitude), "lon": str(location.longitude)}
        response = send_request(NAME, self.url or URL, query, self.timeout_s, headers)
        expires_at = time.time() + parse_delay_s(response.headers.get("Expires", ""))
        if previous and response.status_code == HTTPStatus.NOT_MODIFIED:
            return replace(previous, issued_at=time.time(), expires_at=expires_at)
        if response.status_code == HTTPStatus.NON_AUTHORITATIVE_INFORMATION:
            logger.warning(Message("providers.deprecated", provider=NAME))
        try:
            timeseries = response.json()["properties"]["timeseries"]
            entries = {int(datetime.fromisoformat(entry["time"]).timestamp()): entry["data"] for entry in timeseries}
            rows = _build_hourly_rows(dict(sorted(entries.items())), location)
        except ValueError, LookupError, TypeError, AttributeError:
            raise WeatherError(Message("providers.no_forecast", provider=NAME)) from None
        return WeatherForecast(time.time(), MET_NORWAY, rows, None, expires_at, response.headers.get("Last-Modified"))


def _build_hourly_rows(entries: _Entries, location: Location) -> WeatherRows:
    temperatures = _get_instant_values(entries, "air_temperature")
    times_s = np.arange(min(temperatures), min(max(temperatures), min(temperatures) + MAX_SPAN_S) + 1, HOUR_S)
    temp = _interpolate(times_s, temperatures | _locate_extremes(entries, temperatures, location))
    # Unlike RH, the vapour pressure changes little through the day.
    vapour_kpa = {
        time_s: rh / 100 * saturation_pressure(temperatures[time_s])
        for time_s, rh in _get_instant_values(entries, "relative_humidity").items()
        if time_s in temperatures
    }
    cloud_fraction = _interpolate(times_s, _get_instant_values(entries, "cloud_area_fraction")).clip(0, 100) / 100
    columns = {
        "out_temp": temp,
        "out_rh": (100 * _interpolate(times_s, vapour_kpa) / saturation_pressure(temp)).clip(0, 100),
        "out_wind": _interpolate(times_s, _get_instant_values(entries, "wind_speed")),
        "out_radiation": location.estimate_radiation(times_s, cloud_fraction),
    }
    return [
        (time_s, {name: round(float(values[row]), 2) for name, values in columns.items() if np.isfinite(values[row])})
        for row, time_s in enumerate(times_s.tolist())
    ]


def _get_instant_values(entries: _Entries, name: str) -> dict[int, float]:
    values = {time_s: data["instant"]["details"].get(name) for time_s, data in entries.items()}
    return {time_s: float(value) for time_s, value in values.items() if value is not None and math.isfinite(value)}


def _locate_extremes(entries: _Entries, temperatures: dict[int, float], location: Location) -> dict[int, float]:
    """Return the highs and lows that lie between 6-hourly `temperatures`: in the afternoon, and at the end of night."""
    extremes = {}
    for start_s in temperatures:
        times_s = np.arange(start_s + HOUR_S, start_s + PERIOD_S, HOUR_S)
        if start_s + PERIOD_S not in temperatures or any(time_s in temperatures for time_s in times_s.tolist()):
            continue
        ends = temperatures[start_s], temperatures[start_s + PERIOD_S]
        details = entries[start_s].get("next_6_hours", {}).get("details", {})
        if (high := details.get("air_temperature_max", -math.inf)) > max(ends):
            extremes[int(times_s[abs(location.compute_solar_hour(times_s) - WARMEST_SOLAR_HOUR).argmin()])] = high
        if (low := details.get("air_temperature_min", math.inf)) < min(ends):
            extremes[int(times_s[abs(location.compute_sun_height(times_s)).argmin()])] = low
    return extremes


def _interpolate(times_s: Array, values: dict[int, float]) -> Array:
    """Return `values`, which are by Unix time, at `times_s`. It is NaN outside them and in gaps over `PERIOD_S`."""
    if not values:
        return np.full(len(times_s), np.nan)
    known_times_s, known_values = np.array(sorted(values.items())).T
    return interpolate_short_gaps(times_s, known_times_s, known_values, PERIOD_S)
