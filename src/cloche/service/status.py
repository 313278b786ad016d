"""A house's status, forecast summary and advice run, as its last jobs left them. Times are Unix seconds."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from cloche.durations import DAY_S, HOUR_S, parse_duration
from cloche.messages import Message
from cloche.risks.assessment import MIN_POSSIBLE_CHANCE
from cloche.service.config import ServiceConfig
from cloche.service.houses import ReadingSettings

DEFAULT_STEP_S = 600
MAX_ADVICE_CHANCE_RISE = 0.1
"""Advice is withdrawn once a newer forecast raises the chance of a risk by this much."""
_MAX_STEP_TIMEOUT_S = 9 * HOUR_S
"""Three of the longest steps that can be forecast. Wrong dates must not stretch the silence timeout further."""

type WeatherState = Literal["used", "none", "stale", "unfit", "unlearned"]
"""Whether a forecast used weather. `unfit`: it did not cover the horizon. `unlearned`: the model takes none."""


@dataclass(frozen=True)
class ModelSpec:
    """What a model is trained to do. Models with different specs cannot be compared."""

    model_name: str
    horizon: str
    step_s: int
    reading_settings: ReadingSettings
    columns: list[str]
    """The targets, weather columns and, for a model that takes plans, levers that have enough history."""

    def satisfies(self, required: ModelSpec) -> bool:
        """Return whether this spec equals `required`, apart from any additional columns."""
        return set(required.columns) <= set(self.columns) and replace(required, columns=self.columns) == self


class LastReading(NamedTuple):
    time: float
    value: float


@dataclass
class HouseStatus:
    log_end: float | None = None
    log_end_changed_at: float | None = None
    """When `log_end` last changed, by this machine's clock. Readings with a wrong date do not change it."""
    step_s: int = DEFAULT_STEP_S
    required_history_s: float = 0.0
    """The length of history that training needs."""
    available_history_s: float = 0.0
    last_readings: dict[str, LastReading] = field(default_factory=dict)
    """By target."""
    future_reading_count: int = 0
    """The number of readings that are stored but not used, because they are dated in the future."""
    problem: Message | None = None
    """Why the readings give no forecast, none of one target, or none under the stored plan."""
    requested_spec: ModelSpec | None = None
    """The model to train, if training is due."""


@dataclass(frozen=True)
class ForecastSummary:
    """A forecast without its rows. Its risks and cautions are those of the first 24 hours, on which alerts act."""

    issued_at: float
    start: float
    end: float
    step_s: int
    weather_state: WeatherState
    risk_documents: list[dict[str, Any]]
    """From `Risk.to_document`. Most readers need only `kind` and `chance`, so the times are not parsed here."""
    log_end_changed_at: float | None = None
    """As in `HouseStatus`. A logger whose clock is ahead must not keep a forecast fresh after it has stopped."""
    caution_documents: list[dict[str, Any]] = field(default_factory=list)
    """From `Caution.to_document`."""

    day_documents: list[dict[str, Any]] = field(default_factory=list)
    """From `DaySummary.to_document`, with only the risks of cold and heat. Empty for a horizon of up to a day."""

    @property
    def first_day_end(self) -> float:
        return min(self.end, self.start + count_first_day_steps(self.step_s) * self.step_s)

    def select_row_indices(self) -> list[int]:
        """Return the steps that the API's document has rows for: the first day's, then one an hour, and the last."""
        step_count, stride = round((self.end - self.start) / self.step_s), count_hour_steps(self.step_s)
        first_day_count = min(count_first_day_steps(self.step_s), step_count)
        return sorted({*range(first_day_count), *range(first_day_count - 1, step_count, stride), step_count - 1})

    @property
    def expires_at(self) -> float:
        return min(self.start, self.log_end_changed_at or self.start) + compute_max_forecast_age_s(self.step_s)

    def is_stale(self, now: float) -> bool:
        return now > self.expires_at

    def get_chances(self) -> dict[str, float]:
        """Return the chance of each risk, by its kind."""
        return {risk["kind"]: risk["chance"] for risk in self.risk_documents}


@dataclass(frozen=True)
class AdviceRun:
    """One run of the advice job, without the advice."""

    issued_at: float
    expires_at: float
    """When the forecast that it accompanies becomes stale."""
    chances: dict[str, float]
    """That forecast's, by kind of risk."""
    caution_documents: list[dict[str, Any]] = field(default_factory=list)
    """Those of the search's own forecast, which may have more than the service's."""
    problem: Message | None = None
    """Why it failed."""

    @classmethod
    def from_forecast(cls, forecast: ForecastSummary, now: float, problem: Message | None = None) -> Self:
        return cls(now, forecast.expires_at, forecast.get_chances(), problem=problem)

    def is_outdated(self, latest: ForecastSummary, now: float) -> bool:
        """Return whether it has expired, or a risk has become notably more likely in the `latest` forecast."""
        rises = (chance - self.chances.get(kind, 0) for kind, chance in latest.get_chances().items())
        return now > self.expires_at or max(rises, default=0) >= MAX_ADVICE_CHANCE_RISE


def count_first_day_steps(step_s: int) -> int:
    return math.ceil(DAY_S / step_s)


def count_hour_steps(step_s: int) -> int:
    return max(1, round(HOUR_S / step_s))


def is_chance_undecided(risk_document: dict[str, Any]) -> bool:
    """Return whether a risk's low chance lacks grounds. So does any from an earlier release, which has no grades."""
    is_low = risk_document["chance"] < MIN_POSSIBLE_CHANCE
    return bool(is_low and risk_document.get("grade", "cannot_tell") == "cannot_tell")


def compute_max_forecast_age_s(step_s: int) -> int:
    """Return the age after which a forecast is stale: three steps, and at least half an hour."""
    return max(3 * step_s, HOUR_S // 2)


def compute_silence_timeout_s(config: ServiceConfig, step_s: int) -> float:
    """Return how long a sensor may send nothing: the configured duration, and at least three steps."""
    return max(parse_duration(config.alerts.silence).total_seconds(), min(3 * step_s, _MAX_STEP_TIMEOUT_S))
