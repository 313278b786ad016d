"""Choosing a provider's client. The service, the command line and `cloche.fetch_weather` all get theirs here."""

import math
import re
from numbers import Real

from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.messages import Option
from cloche.weather.forecast import CREDITS, MET_NORWAY, OPEN_METEO
from cloche.weather.providers.met_norway import MetNorwayClient
from cloche.weather.providers.open_meteo import OpenMeteoClient

type WeatherClient = OpenMeteoClient | MetNorwayClient

DEFAULT_TIMEOUT_S = 15.0
_CONTACT = re.compile(r"[!-~]{1,100}\.[!-~]{2,100}")


def create_client(
    provider: str = OPEN_METEO,
    *,
    api_key: str | None = None,
    contact: str | None = None,
    url: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> WeatherClient:
    """Validate the settings and return the client. `api_key` is sent only to Open-Meteo, `contact` to MET Norway."""
    if provider not in CREDITS:
        raise InputError("providers.unknown", name=repr(provider), choices=list(CREDITS))
    if not (isinstance(timeout_s, Real) and 0 < timeout_s < math.inf):
        raise InputError("providers.invalid_timeout", option=Option("timeout_s"), value=repr(timeout_s))
    if provider != MET_NORWAY:
        return OpenMeteoClient(api_key, url, timeout_s)
    if not _CONTACT.fullmatch(contact or ""):
        raise InputError("providers.contact_required", option=Option("contact", "you@example.com"))
    return MetNorwayClient(contact or "", url, timeout_s)


def count_forecast_days(horizon_s: float) -> int:
    """Return the `forecast_days` that cover a horizon from any time today, and the day after it."""
    return math.ceil(horizon_s / DAY_S) + 2
