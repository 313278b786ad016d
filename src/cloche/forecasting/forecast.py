"""The forecast use case: forecast from the end of a log, and assess a crop's risks."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import pandas as pd

from cloche.cautions import Caution, CautionKind, sort_cautions
from cloche.climate import crops
from cloche.climate.crops import Profile
from cloche.climate.limits import LIMIT_SPECS, Limits
from cloche.durations import DAY, HOUR
from cloche.models.forecast import Forecast
from cloche.models.model import Model
from cloche.models.physics.record import add_heating
from cloche.risks.assessment import Risk
from cloche.risks.days import DaySummary
from cloche.risks.verdict import Verdict, assess_forecast, decide_verdict
from cloche.weather.forecast import WeatherSource
lazy from cloche.evaluate.backtest import score

RECENT_PERIOD = pd.Timedelta(days=14)
"""The end of the log over which a saved model is scored and gaps are reported."""
MAX_LOG_AGE = 3 * HOUR
_LATER_DAY_KINDS = (
    CautionKind.DAYS_WITHOUT_WEATHER,
    CautionKind.WEATHER_ENDS_EARLY,
    CautionKind.COLD_AFTER_HORIZON,
    CautionKind.HEAT_AFTER_HORIZON,
)
_UNSCORED_KINDS = (
    CautionKind.SHORT_HISTORY,
    CautionKind.SUDDEN_JUMP,
    CautionKind.FALLING,
    CautionKind.RISING,
    CautionKind.FROZEN_SENSOR,
    CautionKind.IMPOSSIBLE_READINGS,
)


@dataclass(frozen=True, eq=False)
class ForecastRequest:
    model: Model
    log: pd.DataFrame
    """The forecast starts at its last row."""
    _: KW_ONLY
    crop: str | Profile | None = None
    stage: str | None = None
    limit_overrides: Mapping[str, Any] = frozendict()
    """Fields of `Limits` that replace the crop's values. None disables a risk."""
    weather: pd.DataFrame | None = None
    """A weather forecast that covers the model's horizon."""
    plan: pd.DataFrame | None = None
    """The coming settings. Without one, the house is run as on recent days."""
    level: float = 0.8
    """The nominal coverage of the prediction intervals."""
    step_count: int | None = None
    """The number of steps to report. None means the model's whole horizon."""
    now: pd.Timestamp | None = None
    """The time at which the answer is read, for a caution about an old log. None if the start was chosen."""
    input_cautions: tuple[Caution, ...] = ()
    """Those that arose while `log` and `weather` were prepared."""


@dataclass(frozen=True, eq=False)
class ForecastResult:
    model: Model
    log: pd.DataFrame
    """The request's log, sorted by time, and with `heating` if that comes from its pipes."""
    forecast: Forecast
    table: pd.DataFrame
    """The requested rows of the forecast, with `absolute_humidity`, `leaf_margin` and, given an offset, `leaf_vpd`."""
    risks: list[Risk]
    """Over the whole horizon."""
    first_day_risks: list[Risk]
    """Over its first 24 hours."""
    days: list[DaySummary]
    """Empty unless the horizon is longer than a day."""
    cautions: tuple[Caution, ...]
    limits: Limits
    crop_profiles: tuple[Profile, ...]
    """The crop and then its stage, as far as the request named them."""
    record: pd.DataFrame
    """Errors by target: `mae`, `persistence_mae` and `days`; also `coverage` after `rescore_on_recent_days`."""
    weather_source: WeatherSource | None = None
    """The provider of the weather forecast or of the log's past weather, which must be credited."""

    @property
    def verdict(self) -> Verdict:
        return decide_verdict(self.risks, self.cautions)

    @property
    def first_day_cautions(self) -> tuple[Caution, ...]:
        """`cautions`, without those that concern only later days."""
        return tuple(caution for caution in self.cautions if not (self.days and caution.kind in _LATER_DAY_KINDS))

    @property
    def horizon(self) -> pd.Timedelta:
        return len(self.table) * self.model.task.step

    @property
    def record_duration(self) -> pd.Timedelta:
        """The length of the period that `record` covers, to the hour."""
        return pd.Timedelta(hours=round(24 * max(self.record["days"], default=0)))

    @property
    def is_simulated(self) -> bool:
        return bool(self.log.attrs.get("simulated"))

    def find_extreme(self, kind: str) -> float | None:
        """Return the lowest (`kind` cold) or highest (heat) temperature that `risks` or else `days` state."""
        values = [risk.extreme for risk in self.risks if risk.kind == kind]
        values = values or [estimate.value for day in self.days if (estimate := day.get_extreme(kind))]
        return max(values, key=lambda value: LIMIT_SPECS[kind].direction * value, default=None)


def run_forecast(request: ForecastRequest) -> ForecastResult:
    """Forecast from the end of `request.log`, assess the risks and detect the cautions."""
    model = request.model
    crop_profile = request.crop if isinstance(request.crop, Profile) else crops.get_profile(request.crop)
    stage_profile = crop_profile.get_stage(request.stage)
    limits = stage_profile.build_limits(**request.limit_overrides)
    forecast = model.forecast(request.log, weather=request.weather, level=request.level, plan=request.plan)
    forecast = replace(forecast, cautions=sort_cautions([*forecast.cautions, *request.input_cautions]))
    log = add_heating(request.log.sort_index(), model.pipe_coefficient)
    assessment = assess_forecast(forecast, limits, log, request.step_count)
    cautions = sort_cautions([*assessment.cautions, *_detect_time_cautions(request, forecast.start)])
    record = model.record[["mae", "persistence_mae", "days"]]
    return ForecastResult(
        model=model,
        log=log,
        forecast=forecast,
        table=assessment.table,
        risks=assessment.risks,
        first_day_risks=assessment.first_day_risks,
        days=assessment.days,
        cautions=cautions,
        limits=limits,
        crop_profiles=(crop_profile, stage_profile)[: bool(request.crop) + bool(request.stage)],
        record=_drop_inapplicable_scores(record, cautions),
        weather_source=WeatherSource.from_attrs(log.attrs | ({} if request.weather is None else request.weather.attrs)),
    )


def rescore_on_recent_days(result: ForecastResult) -> ForecastResult:
    """Return `result` with the errors over `RECENT_PERIOD` as its record, if the log runs a day past training."""
    forecast = result.forecast
    record = score(result.model, result.log, since=forecast.start - RECENT_PERIOD, level=forecast.level)
    record = _drop_inapplicable_scores(record, result.cautions)
    return replace(result, record=record) if len(record) and record["days"].min() >= 1 else result


def _detect_time_cautions(request: ForecastRequest, start: pd.Timestamp) -> Iterator[Caution]:
    trained_to, step = request.model.trained_to, request.model.task.step
    if request.now is not None and (age := _subtract_times(request.now, start)) > MAX_LOG_AGE + step:
        yield Caution(CautionKind.OLD_LOG, time=start, duration=age.round("h" if age < 2 * DAY else "D"))
    if _subtract_times(trained_to, start) > pd.Timedelta(0):
        yield Caution(CautionKind.TRAINING_OVERLAP, time=trained_to)


def _subtract_times(time: pd.Timestamp, reference: pd.Timestamp) -> pd.Timedelta:
    """Return `time - reference`, by the wall clock if only one of them has a time zone."""
    if (time.tz is None) != (reference.tz is None):
        time, reference = time.tz_localize(None), reference.tz_localize(None)
    return time - reference


def _drop_inapplicable_scores(record: pd.DataFrame, cautions: Iterable[Caution]) -> pd.DataFrame:
    """Drop the targets whose forecast is unlike those that `record` was measured on."""
    return record[~record.index.isin([caution.column for caution in cautions if caution.kind in _UNSCORED_KINDS])]
