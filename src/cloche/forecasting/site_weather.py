"""What a location adds to a log: past weather, a weather forecast, and a check of its clock against the sun."""

import logging
import math
import time
from dataclasses import dataclass, replace

import pandas as pd

from cloche.cautions import Caution, CautionKind
from cloche.durations import DAY, DAY_S, HOUR
from cloche.errors import InputError
from cloche.forecasting.forecast import RECENT_PERIOD
from cloche.frames import get_times
from cloche.messages import Message, Option
from cloche.models.model import Model
from cloche.weather.alignment import estimate_solar_shift
from cloche.weather.bias import correct_site_bias
from cloche.weather.covariates import FORECAST_ERRORS
from cloche.weather.forecast import MET_NORWAY, WeatherSource
from cloche.weather.history import add_past_weather, convert_to_clock
from cloche.weather.interpolation import WeatherSeries
from cloche.weather.location import Location
lazy from cloche.weather.providers.client import WeatherClient
lazy from cloche.weather.providers.fetching import fetch_frame

logger = logging.getLogger(__name__)

MAX_HISTORY = 730 * DAY
"""Earlier rows of a log get no past weather."""
MAX_BACKFILL = 12 * HOUR
"""How long before the first row of MET Norway's forecast a log may end."""
MIN_HINDSIGHT = 12 * HOUR
"""From this age of a log on, a material part of its weather forecast is past weather."""


@dataclass(frozen=True, eq=False)
class SiteInputs:
    """The `log`, `weather` and `input_cautions` of a `ForecastRequest`."""

    log: pd.DataFrame
    weather: pd.DataFrame | None
    cautions: tuple[Caution, ...] = ()


@dataclass(frozen=True)
class Site:
    location: Location
    client: WeatherClient

    def prepare_training_log(self, log: pd.DataFrame) -> pd.DataFrame:
        """Return `log` with past weather. A failed request raises, since the model would differ from the one asked."""
        weather = self._fetch_weather(log, MAX_HISTORY, pd.Timedelta(0))
        for caution in self._check_clock(log, weather):
            logger.warning(Message(caution.code, duration=abs(caution.duration or HOUR), names=caution.names))
        log = add_past_weather(log, weather)
        if "out_temp" not in log:
            raise InputError("forecasting.no_past_weather", start=log.index[0], end=log.index[-1])
        return log

    def prepare_forecast(
        self, log: pd.DataFrame, horizon: pd.Timedelta, model: Model | None, weather: pd.DataFrame | None = None
    ) -> SiteInputs:
        """Add past weather to `log`, and fetch a forecast unless `weather` is given. A failure becomes a caution.

        `model` is a saved one, or None if one is to be trained on the returned log.
        """
        self._check_zone(log)
        history = MAX_HISTORY if model is None else model.lookback + RECENT_PERIOD
        inputs = SiteInputs(log, weather)
        try:
            fetched = self._fetch_weather(log, history, horizon)
            inputs = SiteInputs(add_past_weather(log, fetched), weather, self._check_clock(log, fetched))
            if weather is None:
                inputs = _attach_forecast(inputs, fetched, horizon)
        except InputError as error:
            logger.warning(error.message)
            if weather is None:
                inputs = replace(inputs, cautions=(*inputs.cautions, Caution(CautionKind.WEATHER_UNAVAILABLE)))
        return replace(inputs, log=_add_empty_columns(inputs.log, model))

    def _check_zone(self, log: pd.DataFrame) -> None:
        if self.client.provider == MET_NORWAY and get_times(log).tz is None:
            raise InputError("forecasting.zone_required", option=Option("timezone", "Asia/Shanghai"))

    def _fetch_weather(self, log: pd.DataFrame, history: pd.Timedelta, horizon: pd.Timedelta) -> pd.DataFrame:
        """Return the weather on the clock of `log`, from at most `history` before its end to `horizon` after it."""
        self._check_zone(log)
        times = get_times(log)
        # Times without a zone count as UTC here. The extra days allow for that, and for days that start at midnight.
        past_days = math.ceil((time.time() - max(times[0], times[-1] - history).timestamp()) / DAY_S) + 1
        forecast_days = math.ceil(((times[-1] + horizon).timestamp() - time.time()) / DAY_S) + 2
        weather = fetch_frame(self.client, self.location, past_days, forecast_days)
        return correct_site_bias(convert_to_clock(weather, times), log)

    def _check_clock(self, log: pd.DataFrame, weather: pd.DataFrame) -> tuple[Caution, ...]:
        source = WeatherSource.from_attrs(weather.attrs)
        assert source is not None
        log = log.loc[log.index[-1] - RECENT_PERIOD :]
        if get_times(log).tz is None:
            log = log.tz_localize(source.timezone, ambiguous="NaT", nonexistent="NaT")
            log = log[log.index.notna()]
        if (shift := estimate_solar_shift(log, self.location)) is None:
            return ()
        return (Caution(CautionKind.CLOCK_SHIFTED, duration=shift, names=(str(get_times(log).tz),)),)


def prepare_without_location(log: pd.DataFrame, model: Model | None, weather: pd.DataFrame | None) -> SiteInputs:
    """Return the inputs as given, unless `model` was trained on fetched weather that `log` lacks. Request nothing."""
    source = WeatherSource.from_attrs(model.reading) if model else None
    if model is None or source is None or not _list_missing_columns(log, model):
        return SiteInputs(log, weather)
    if weather is None:
        location = Location(source.latitude, source.longitude)
        raise InputError("forecasting.location_required", option=Option("location", str(location)))
    return SiteInputs(_add_empty_columns(add_past_weather(log, weather), model), weather)


def _attach_forecast(inputs: SiteInputs, fetched: pd.DataFrame, horizon: pd.Timedelta) -> SiteInputs:
    """Return `inputs` with `fetched` as its weather. Raise if that does not cover `horizon`."""
    start, first_time = inputs.log.index[-1], fetched.index[0]
    source = WeatherSource.from_attrs(fetched.attrs)
    if source and source.provider == MET_NORWAY and first_time > start:
        if first_time - start > MAX_BACKFILL:
            raise InputError("providers.no_past_weather", time=start)
        # The hours since the log's end have passed, and are assumed to have been like the same hours tomorrow.
        backfill = fetched.shift(freq=-DAY).loc[start - HOUR : first_time - HOUR]
        fetched = pd.concat([backfill, fetched])
    if "out_temp" not in WeatherSeries.from_frame(fetched, pd.DatetimeIndex([start, start + horizon])).series:
        raise InputError("weather.no_numeric_columns")
    now = pd.Timestamp.now("UTC")
    if start.tz is None and source:
        now = now.tz_convert(source.timezone).tz_localize(None)
    hindsight = [Caution(CautionKind.WEATHER_HINDSIGHT)] if now - start >= MIN_HINDSIGHT else []
    return SiteInputs(inputs.log, fetched, (*inputs.cautions, *hindsight))


def _list_missing_columns(log: pd.DataFrame, model: Model) -> list[str]:
    columns = dict.fromkeys([*model.task.columns, *(model.physics.columns if model.physics else ())])
    return [name for name in columns if name in FORECAST_ERRORS and name not in log]


def _add_empty_columns(log: pd.DataFrame, model: Model | None) -> pd.DataFrame:
    """Give `log` the outdoor columns that `model` reads, as gaps."""
    return log if model is None else log.reindex(columns=[*log.columns, *_list_missing_columns(log, model)])
