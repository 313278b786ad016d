"""A weather forecast, with its source and issue time."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

type WeatherRows = list[tuple[int, dict[str, float]]]
"""Unix times in ascending order, each with its values by `out_*` column. A row need not have every column."""

OPEN_METEO, MET_NORWAY = "open-meteo", "met-norway"
SOURCE_KEY = "weather_source"
"""The key of a `WeatherSource` in the `attrs` of a weather frame, and of a log that has past weather from one."""


class Credit(NamedTuple):
    """The attribution that a provider's licence requires."""

    name: str
    url: str

    @property
    def text(self) -> str:
        return f"Weather data by {self.name} (CC BY 4.0)"


CREDITS = frozendict(
    {
        OPEN_METEO: Credit("Open-Meteo.com", "https://open-meteo.com/"),
        MET_NORWAY: Credit("MET Norway", "https://api.met.no/"),
    }
)
"""By provider."""


@dataclass(frozen=True)
class WeatherForecast:
    issued_at: float
    """In Unix seconds."""
    source: str
    """Such as "open-meteo"."""
    rows: WeatherRows
    zone_name: str | None = None
    """The IANA time zone of the location, if the provider states it."""
    expires_at: float | None = None
    """The Unix time before which the provider forbids the same request."""
    last_modified: str | None = None
    """The response's Last-Modified header, for a conditional request."""


@dataclass(frozen=True)
class WeatherSource:
    """Where fetched weather came from. Model files store it, so its field names are a stored format."""

    provider: str
    latitude: float
    longitude: float
    timezone: str | None
    """The IANA time zone of the location, if the provider states it."""
    non_commercial: bool
    """Whether it came from Open-Meteo's free tier."""

    @property
    def credit(self) -> Credit:
        return CREDITS[self.provider]

    def to_document(self) -> dict[str, Any]:
        return asdict(self) | {"credit": self.credit.text, "url": self.credit.url}

    def to_attrs(self) -> dict[Any, Any]:
        return {SOURCE_KEY: asdict(self)}

    @classmethod
    def from_attrs(cls, attrs: Mapping[Any, Any]) -> Self | None:
        return cls(**attrs[SOURCE_KEY]) if SOURCE_KEY in attrs else None
