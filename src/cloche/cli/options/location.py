"""The options that fetch a location's weather."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer
lazy import pandas as pd

from cloche.errors import InputError
from cloche.messages import Option
from cloche.weather.forecast import MET_NORWAY, OPEN_METEO
lazy from cloche.forecasting.site_weather import Site, SiteInputs, prepare_without_location
lazy from cloche.models.model import Model
lazy from cloche.weather.location import Location
lazy from cloche.weather.providers.fetching import create_client_from_environment


def _declare_option(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel="Fetching weather", show_default=False)


@dataclass(frozen=True)
class LocationOptions:
    location: Annotated[
        str | None,
        _declare_option(
            "--location", "LAT,LON", "Fetch the past and coming weather there. Without it, nothing is requested."
        ),
    ] = None
    provider: Annotated[
        str | None,
        _declare_option(
            "--provider",
            "NAME",
            "open-meteo (the default; non-commercial without a key in CLOCHE_WEATHER_API_KEY) or met-norway.",
        ),
    ] = None
    contact: Annotated[
        str | None,
        _declare_option("--contact", "ADDRESS", "Your e-mail address or website, which met-norway requires."),
    ] = None

    def check_values(self) -> None:
        """Raise for what can be found invalid before the log is read."""
        self._create_site()

    def prepare_training_log(self, log: pd.DataFrame) -> pd.DataFrame:
        site = self._create_site()
        return site.prepare_training_log(log) if site else log

    def prepare_forecast(
        self, log: pd.DataFrame, horizon: pd.Timedelta, model: Model | None, weather: pd.DataFrame | None
    ) -> SiteInputs:
        """Return the inputs of a forecast by the saved `model`, or by a new one. `weather` is from `--weather`."""
        if site := self._create_site():
            return site.prepare_forecast(log, horizon, model, weather)
        return prepare_without_location(log, model, weather)

    def _create_site(self) -> Site | None:
        if self.contact is not None and self.provider != MET_NORWAY:
            raise InputError("weather.option_requires", option=Option("contact"), other=Option("provider", MET_NORWAY))
        if self.location is None:
            if self.provider is not None:
                raise InputError("weather.option_requires", option=Option("provider"), other=Option("location"))
            return None
        client = create_client_from_environment(self.provider or OPEN_METEO, contact=self.contact)
        return Site(Location.parse(self.location), client)
