"""A client of Open-Meteo's forecast API, and of its archive of past forecasts."""

import math
import time
import zoneinfo
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from typing import Any, ClassVar, NamedTuple

from cloche.durations import HOUR_S
from cloche.messages import Message
from cloche.weather.forecast import OPEN_METEO, WeatherForecast, WeatherRows
from cloche.weather.location import Location
from cloche.weather.providers.transport import WeatherError, send_request

NAME = "Open-Meteo"
MAX_PAST_DAYS, MAX_FORECAST_DAYS = 92, 16


class _Variable(NamedTuple):
    column: str
    time_shift_s: int = 0


_VARIABLES = frozendict(
    temperature_2m=_Variable("out_temp"),
    relative_humidity_2m=_Variable("out_rh"),
    wind_speed_10m=_Variable("out_wind"),
    # Radiation is the mean of the preceding hour, so it belongs to the middle of that hour.
    shortwave_radiation=_Variable("out_radiation", -HOUR_S // 2),
)


@dataclass(frozen=True)
class OpenMeteoClient:
    provider: ClassVar[str] = OPEN_METEO
    api_key: str | None = field(repr=False)
    """Selects the commercial hosts."""
    url: str | None
    """The /v1/forecast endpoint of a self-hosted server, which then gets every request."""
    timeout_s: float

    @property
    def is_non_commercial(self) -> bool:
        return not self.api_key

    def fetch_forecast(
        self, location: Location, past_days: int, forecast_days: int, previous: WeatherForecast | None = None
    ) -> WeatherForecast:
        """Fetch the `past_days` before today, at most `MAX_PAST_DAYS`, and the `forecast_days` that start today."""
        period = {"past_days": str(min(past_days, MAX_PAST_DAYS)), "forecast_days": str(forecast_days)}
        return self._fetch_period("api", location, period)

    def fetch_history(self, location: Location, first_date: date, last_date: date) -> WeatherForecast:
        """Fetch the first hours of each past model run, joined: the same series as `past_days`, but for any dates."""
        period = {"start_date": first_date.isoformat(), "end_date": last_date.isoformat()}
        return self._fetch_period("historical-forecast-api", location, period)

    def _fetch_period(self, subdomain: str, location: Location, period: dict[str, str]) -> WeatherForecast:
        query = {
            "latitude": str(location.latitude),
            "longitude": str(location.longitude),
            "hourly": ",".join(_VARIABLES),
            "wind_speed_unit": "ms",
            # ISO times would all have today's UTC offset, even across a change to daylight saving time.
            "timeformat": "unixtime",
            "timezone": "auto",
            **period,
        } | ({"apikey": self.api_key} if self.api_key else {})
        url = self.url or f"https://{'customer-' if self.api_key else ''}{subdomain}.open-meteo.com/v1/forecast"
        response = send_request(NAME, url, query, self.timeout_s)
        try:
            document = response.json()
            rows = _parse_rows(document["hourly"])
        except ValueError, LookupError, TypeError, OverflowError:
            rows = []
        if not rows:
            raise WeatherError(Message("providers.no_forecast", provider=NAME))
        return WeatherForecast(time.time(), OPEN_METEO, rows, _parse_zone_name(document))


def _parse_rows(hourly: dict[str, list[Any]]) -> WeatherRows:
    rows = defaultdict[int, dict[str, float]](dict)
    for name, variable in _VARIABLES.items():
        for time_s, value in zip(hourly["time"], hourly[name], strict=True):
            if value is not None and math.isfinite(value):
                rows[int(time_s) + variable.time_shift_s][variable.column] = float(value)
    return sorted(rows.items())


def _parse_zone_name(document: dict[str, Any]) -> str | None:
    try:
        return zoneinfo.ZoneInfo(document["timezone"]).key
    except KeyError, ValueError, TypeError, OSError:
        return None
