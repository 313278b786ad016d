"""Houses and their settings."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import BeforeValidator, ConfigDict, Field, StrictFloat, model_validator

from cloche.advice.space import check_bounds
from cloche.climate import crops
from cloche.climate.limits import LIMIT_SPECS, Limits
from cloche.durations import WEEK, parse_duration
from cloche.errors import InputError
from cloche.forecasting.advice import MAX_CHANCE
from cloche.forecasting.schedule_files import repeat_daily
from cloche.forecasting.what_if import Price
from cloche.logs import ReadOptions
from cloche.messages import Message, Option, format_python_option
from cloche.models.training.trainer import STEP_RANGE, get_max_horizon
from cloche.service.clock import HouseClock
from cloche.service.config import DurationText, ModelName, ServiceConfig, StrictModel, ZoneName
from cloche.weather.location import Location

MAX_NAME_LENGTH = 64
MAX_PRICE = 1e9
MAX_TARIFF_PERIOD_COUNT = 96
MAX_VARIED_COUNT = 8

LimitName: Any = Literal[*LIMIT_SPECS]


def _validate_price(price: Any) -> object:
    """Raise one error for an invalid `price`, where pydantic would give one for each member of the union."""
    tariff = price if isinstance(price, dict) else {"00:00": price}
    if not 0 < len(tariff) <= MAX_TARIFF_PERIOD_COUNT or not all(
        re.fullmatch("([01][0-9]|2[0-3]):[0-5][0-9]", time) and type(value) in (int, float) and 0 <= value <= MAX_PRICE
        for time, value in tariff.items()
    ):
        raise InputError("service.invalid_price", max_price=MAX_PRICE, max_count=MAX_TARIFF_PERIOD_COUNT)
    return price


PriceSetting = Annotated[float | dict[str, float], BeforeValidator(_validate_price)]
"""Per kWh of heat: flat, or by the time of day from which each price holds."""
FloorArea = Annotated[StrictFloat, Field(gt=0, le=1e9)]


def resolve_price(price: PriceSetting | None, start: pd.Timestamp) -> Price | None:
    """Return `price` for a forecast from `start`, on whose clock the times of day are."""
    return repeat_daily(pd.DataFrame({"price": price}), start)["price"] if isinstance(price, dict) else price


class AdviceSettings(StrictModel):
    vary: dict[str, list[StrictFloat]] = Field(
        {}, max_length=MAX_VARIED_COUNT, description='{"setpoint_heat": [15, 22]}. By default, what the readings show.'
    )
    preserve_mean_temperature: bool = True
    max_chance: StrictFloat = Field(MAX_CHANCE, ge=0.01, le=0.5, description="The chance to keep each risk under.")

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.vary:
            check_bounds(self.vary)
        return self


def _expand_switch(value: object) -> object:
    return {} if value is True else None if value is False else value


class HouseSettings(StrictModel):
    # The field names, and the title, are those of the HTTP API.
    model_config = ConfigDict(title="Settings")

    crop: str | None = Field(None, description="A crop profile, such as tomato.")
    stage: str | None = Field(None, description="A growth stage of that crop.")
    limits: dict[LimitName, float | None] = Field(
        {}, description="Thresholds in place of the crop's. null turns one off."
    )
    alerts: bool = Field(True, description="Whether alerts are sent.")
    timezone: ZoneName | None = Field(None, description="Such as Asia/Shanghai.")
    latitude: float | None = Field(None, ge=-90, le=90, description="With longitude, turns weather forecasts on.")
    longitude: float | None = Field(None, ge=-180, le=180)
    model: ModelName | None = Field(None, description="In place of the service's own.")
    horizon: str | None = Field(None, description="Such as 7d, the longest. In place of the service's own.")
    step: DurationText | None = Field(None, description="Such as 30min. By default the readings' own, or 10 minutes.")
    columns: dict[str, str] = Field({}, description='For each column, the field that holds it: {"air_temp": "T1"}.')
    units: dict[str, str] = Field({}, description='The unit that a column is sent in: {"air_temp": "F"}.')
    price: PriceSetting | None = Field(None, description='Per kWh of heat: 0.08, or {"07:00": 0.12, "23:00": 0.06}.')
    area: FloorArea | None = Field(None, description="m² of floor.")
    advice: Annotated[AdviceSettings | None, BeforeValidator(_expand_switch)] = Field(
        None, description="true, or an object of options, turns advice on. false or null turns it off."
    )

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise InputError("service.incomplete_location")
        ReadOptions.from_keywords(columns=self.columns, units=self.units, step=self.step)
        min_step, max_step = STEP_RANGE
        if self.step is not None and not min_step <= parse_duration(self.step) <= max_step:
            raise InputError("service.step_out_of_range", min_step=min_step, max_step=max_step)
        if self.horizon is not None:
            horizon, max_horizon = parse_duration(self.horizon), get_max_horizon(self.model) if self.model else WEEK
            if horizon > max_horizon:
                raise InputError("service.horizon_too_long", horizon=horizon, max_horizon=max_horizon)
        self.resolve_limits()
        return self

    @property
    def location(self) -> Location | None:
        """The location that is sent to the weather provider, rounded to about a kilometre."""
        if self.latitude is None or self.longitude is None:
            return None
        return Location.from_degrees(self.latitude, self.longitude)

    def resolve_limits(self) -> Limits:
        """Return the limits of the crop and stage, overridden by `limits`."""
        return crops.limits(self.crop, self.stage, **self.limits)


@dataclass(frozen=True)
class ReadingSettings:
    """The settings that determine what a house's stored readings mean."""

    columns: dict[str, str]
    units: dict[str, str]
    zone_name: str | None


@dataclass(frozen=True)
class House:
    id: int
    name: str
    settings: HouseSettings
    field_names: list[str]
    """The name of every field in its readings."""
    last_received_at: float | None
    """When HTTP or MQTT last added or changed a reading, in Unix seconds."""
    utc_offset_s: int | None
    """The latest UTC offset that its readings carried."""

    def get_zone_name(self, config: ServiceConfig) -> str | None:
        return self.settings.timezone or config.timezone

    def get_clock(self, config: ServiceConfig) -> HouseClock:
        return HouseClock.from_zone(self.get_zone_name(config), self.utc_offset_s)

    def get_reading_settings(self, config: ServiceConfig) -> ReadingSettings:
        return ReadingSettings(self.settings.columns, self.settings.units, self.get_zone_name(config))


def normalize_house_name(name: str) -> str:
    """Normalize the Unicode form and whitespace of `name`, and check that it can be one segment of a URL."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    # Bytes in GBK decode to this character, which would merge different names.
    if "\N{REPLACEMENT CHARACTER}" in name:
        raise InputError("service.house_name_not_utf8")
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable() or "/" in name or name in (".", ".."):
        raise InputError("service.invalid_house_name", name=repr(name[:80]), max_length=MAX_NAME_LENGTH)
    return name


def format_setting_option(option: Option, language: str = "en") -> str:
    """Write `option` as a house setting, if there is one of that name."""
    if option.name not in HouseSettings.model_fields:
        return format_python_option(option)
    setting = option.name if option.value is None else format_python_option(option)
    return Message("service.house_setting", setting=setting).format(language)


def format_house_message(message: Message, language: str = "en") -> str:
    """Return the text of `message` in `language`, with its options written as house settings."""
    return message.format(language, lambda option: format_setting_option(option, language))
