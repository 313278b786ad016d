"""`brief`: the forecast use case for Python callers."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cloche.cautions import Caution
from cloche.climate.crops import Profile
from cloche.climate.limits import Limits
from cloche.forecasting.forecast import ForecastRequest, ForecastResult, run_forecast
from cloche.forecasting.inputs import get_present_time
from cloche.models.forecast import Forecast
from cloche.models.model import Model
from cloche.report.export import encode_json
from cloche.report.forecast.document import build_forecast_document, encode_forecast_csv
from cloche.report.words import Words, resolve_words
from cloche.risks.assessment import Risk
from cloche.risks.days import DaySummary
from cloche.risks.verdict import Verdict
lazy from cloche.report.forecast.page import render_forecast_page


@dataclass(frozen=True, eq=False)
class Briefing:
    """A forecast with its risks, which can be written as a page, JSON or CSV."""

    result: ForecastResult

    @property
    def forecast(self) -> Forecast:
        return self.result.forecast

    @property
    def table(self) -> pd.DataFrame:
        """The forecast as a frame, with `absolute_humidity` and, given a leaf offset, `leaf_vpd`."""
        return self.result.table

    @property
    def risks(self) -> list[Risk]:
        return self.result.risks

    @property
    def days(self) -> list[DaySummary]:
        """Each day's high, low, heating and risks, if the horizon is longer than a day."""
        return self.result.days

    @property
    def limits(self) -> Limits:
        return self.result.limits

    @property
    def record(self) -> pd.DataFrame:
        """The model's held-out errors by target: `mae`, `persistence_mae` and `days`."""
        return self.result.record

    @property
    def cautions(self) -> tuple[Caution, ...]:
        return self.result.cautions

    @property
    def verdict(self) -> Verdict:
        """`now`, `likely`, `possible`, `cannot_tell` or `unlikely`. Only the last is an all-clear."""
        return self.result.verdict

    def to_csv(self) -> bytes:
        return encode_forecast_csv(self.result)

    def to_json(self, words: Words | str = "en") -> bytes:
        return encode_json(build_forecast_document(self.result, resolve_words(words)))

    def to_html(self, words: Words | str = "en") -> str:
        """Render the page. `words` is a language such as "zh", or `Words("en", fahrenheit=True)`."""
        return render_forecast_page(self.result, resolve_words(words))


def brief(
    model: Model,
    log: pd.DataFrame,
    crop: str | Profile | None = None,
    stage: str | None = None,
    *,
    weather: pd.DataFrame | None = None,
    level: float = 0.8,
    steps: int | None = None,
    **limit_overrides: Any,
) -> Briefing:
    """Forecast from the end of `log`, over the model's horizon or its first `steps`, and assess the crop's risks.

    Further keywords replace the crop's limits, as in `cold=12`. None disables a risk.
    """
    request = ForecastRequest(
        model,
        log,
        crop=crop,
        stage=stage,
        limit_overrides=limit_overrides,
        weather=weather,
        level=level,
        step_count=steps,
        now=get_present_time(log),
    )
    return Briefing(run_forecast(request))
