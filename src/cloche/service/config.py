"""The service's configuration, from one TOML file. Every key has a default, and no default contacts another machine."""

import os
import re
import tomllib
import zoneinfo
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator

from cloche.durations import DAY, parse_duration
from cloche.errors import InputError
from cloche.messages.reasons import describe_os_error
from cloche.models.catalog import get_member_names, get_method_class
from cloche.models.training.trainer import get_max_horizon
from cloche.report.words import Words
from cloche.service.errors import convert_validation_errors
from cloche.service.notifications import create_apprise_senders
from cloche.weather.forecast import OPEN_METEO
from cloche.weather.providers.client import DEFAULT_TIMEOUT_S, WeatherClient, create_client

CONFIG_FILE_NAME = "cloche.toml"
MIN_TOKEN_LENGTH = 12
MAX_UPLOAD_MB = 64
MAX_DEFAULT_WORKER_COUNT = 4


def _validate_zone_name(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise InputError("service.invalid_zone", name=repr(name)) from None
    return name


def _validate_model_name(name: str) -> str:
    get_method_class(get_member_names(name)[0])
    return name


def _validate_duration(text: str) -> str:
    if parse_duration(text) > DAY:
        raise InputError("service.duration_too_long", value=text)
    return text


def _validate_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},}}", token.get_secret_value()):
        raise InputError("service.invalid_token", min_length=MIN_TOKEN_LENGTH)
    return token


def _validate_apprise_url(url: SecretStr) -> SecretStr:
    create_apprise_senders(url.get_secret_value())
    return url


def _validate_topic_pattern(topic: str) -> str:
    *levels, last_level = topic.split("/")
    level_pattern = r"[^+#{}\0]*|\+|\{house\}|\{field\}"
    are_levels_valid = all(re.fullmatch(level_pattern, level) for level in levels)
    if not (topic and are_levels_valid and re.fullmatch(f"{level_pattern}|#", last_level)):
        raise InputError("service.invalid_topic_pattern")
    return topic


ZoneName = Annotated[str, AfterValidator(_validate_zone_name)]
DurationText = Annotated[str, AfterValidator(_validate_duration)]
ModelName = Annotated[str, AfterValidator(_validate_model_name)]
TopicPrefix = Annotated[str, Field(pattern=r"^[^+#{}/\x00]+(/[^+#{}/\x00]+)*$")]


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class TopicConfig(StrictModel):
    """An MQTT topic pattern on which readings are published, and the meaning of its payloads."""

    topic: Annotated[str, AfterValidator(_validate_topic_pattern)]
    house: str | None = None
    field: str | None = None
    """The field name for a payload that is a bare value."""
    time: str | None = None
    """The dotted path of the time in a JSON payload."""
    fields: dict[str, str] = {}
    """Each column's dotted path in a JSON payload. If empty, every field is stored under its own name."""

    @model_validator(mode="after")
    def _validate_house(self) -> Self:
        if (self.house is None) != ("{house}" in self.topic):
            raise InputError("service.topic_needs_one_house")
        return self


class MqttConfig(StrictModel):
    host: str = Field(min_length=1)
    port: int | None = Field(None, ge=1, le=65535)
    username: str | None = None
    password: SecretStr | None = None
    tls: bool = False
    ca_file: Path | None = None
    prefix: TopicPrefix = "cloche"
    home_assistant: bool = True
    discovery_prefix: TopicPrefix = "homeassistant"
    readings: tuple[TopicConfig, ...] = ()


class WeatherConfig(StrictModel):
    provider: str = OPEN_METEO
    api_key: SecretStr | None = None
    contact: str | None = None
    url: Annotated[str, Field(pattern="^https?://")] | None = None
    """The forecast endpoint of a self-hosted server or a caching proxy."""
    timeout_s: float = Field(default=DEFAULT_TIMEOUT_S, gt=0)

    @model_validator(mode="after")
    def _validate_provider(self) -> Self:
        self.create_client()
        return self

    def create_client(self) -> WeatherClient:
        api_key = self.api_key.get_secret_value() if self.api_key else None
        return create_client(
            self.provider, api_key=api_key, contact=self.contact, url=self.url, timeout_s=self.timeout_s
        )


class AlertConfig(StrictModel):
    urls: tuple[Annotated[SecretStr, AfterValidator(_validate_apprise_url)], ...] = ()
    chance: float = Field(default=0.3, gt=0, le=1)
    silence: DurationText = "1h"


class ServiceConfig(StrictModel):
    token: Annotated[SecretStr, AfterValidator(_validate_token)] | None = None
    model: ModelName = "local"
    horizon: str = "24h"
    timezone: ZoneName | None = None
    language: Literal["en", "zh"] | None = None
    fahrenheit: bool = False
    workers: int | None = Field(None, ge=1, le=64)
    weather: WeatherConfig = WeatherConfig()
    alerts: AlertConfig = AlertConfig()
    mqtt: MqttConfig | None = None

    @model_validator(mode="after")
    def _validate_horizon(self) -> Self:
        horizon, max_horizon = parse_duration(self.horizon), get_max_horizon(self.model)
        if horizon > max_horizon:
            raise InputError("service.horizon_too_long", horizon=horizon, max_horizon=max_horizon)
        return self

    @property
    def worker_count(self) -> int:
        """The number of processes that forecast."""
        return self.workers or min(os.process_cpu_count() or 1, MAX_DEFAULT_WORKER_COUNT)

    @property
    def words(self) -> Words:
        """The wording of text that no browser requested: alerts, forecast summaries and Home Assistant entities."""
        return Words(self.language or "en", self.fahrenheit)


def read_config(path: Path, required: bool = True, **overrides: Any) -> ServiceConfig:
    """Read the file at `path`, which may be absent unless `required`, and apply the `overrides` that are not None."""
    try:
        file_values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if required or path.exists() else {}
    except OSError as error:
        raise InputError("service.unreadable_config", path=str(path), reason=describe_os_error(error)) from None
    except ValueError as error:
        raise InputError("service.config_not_toml", path=str(path), reason=str(error)) from None
    overrides = {key: value for key, value in overrides.items() if value is not None}
    try:
        return ServiceConfig(**file_values | overrides)
    except ValidationError as error:
        input_error = convert_validation_errors(error.errors())
        is_in_overrides = any(key in overrides for key in error.errors()[0]["loc"][:1])
        raise (input_error if is_in_overrides else input_error.add_source(path)) from None
