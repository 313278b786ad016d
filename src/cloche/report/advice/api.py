"""`advise`: the advice use case for Python callers."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cloche.advice.effects import Effects
from cloche.advice.space import Bounds
from cloche.advice.summary import Action, Status
from cloche.cautions import Caution
from cloche.climate.crops import Profile
from cloche.forecasting.advice import MAX_CHANCE, AdviceRequest, AdviceResult, run_advice
from cloche.forecasting.forecast import ForecastRequest
from cloche.forecasting.inputs import get_present_time
from cloche.forecasting.what_if import Price
from cloche.models.forecast import Forecast
from cloche.models.model import Model
from cloche.report.advice.document import build_advice_document, encode_plan_csv
from cloche.report.advice.text import format_advice
from cloche.report.export import encode_json
from cloche.report.words import Words, resolve_words
from cloche.risks.assessment import Risk
from cloche.risks.verdict import Verdict
lazy from cloche.report.advice.page import render_advice_page


@dataclass(frozen=True, eq=False, repr=False)
class Advice:
    """The result of `advise`. Printing it gives the advice in English."""

    result: AdviceResult

    @property
    def status(self) -> Status:
        """`change`, `change_nothing` or `withheld`."""
        return self.result.summary.status

    @property
    def actions(self) -> tuple[Action, ...]:
        return self.result.summary.advised.actions

    @property
    def effects(self) -> Effects:
        """What the actions change in all, each with its range."""
        return self.result.summary.advised.effects

    @property
    def plan(self) -> pd.DataFrame:
        """The settings for `Model.forecast`. Without actions, they are the usual ones."""
        return self.result.plan

    @property
    def forecast(self) -> Forecast:
        """Under `plan`."""
        return self.result.advised.forecast

    @property
    def baseline(self) -> Forecast:
        """Without the advice."""
        return self.result.baseline.forecast

    @property
    def risks(self) -> list[Risk]:
        """Under `plan`, over 24 hours."""
        return self.result.advised.risks

    @property
    def cautions(self) -> tuple[Caution, ...]:
        return self.result.summary.advised.cautions

    @property
    def verdict(self) -> Verdict:
        """That of `risks`. Only `unlikely` is an all-clear."""
        return self.result.advised.verdict

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, words: Words | str = "en") -> str:
        """`words` is a language such as "zh", or `Words("en", fahrenheit=True)`."""
        words = resolve_words(words)
        text = format_advice(self.result.summary, words)
        return "\n".join([*text.cautions, *text.list_lines(words), text.verdict])

    def to_csv(self) -> bytes:
        """Encode `plan` as a file for `--plan`."""
        return encode_plan_csv(self.result, Words())

    def to_json(self, words: Words | str = "en") -> bytes:
        return encode_json(build_advice_document(self.result, resolve_words(words)))

    def to_html(self, words: Words | str = "en") -> str:
        return render_advice_page(self.result, resolve_words(words))


def advise(
    model: Model,
    log: pd.DataFrame,
    weather: pd.DataFrame | None = None,
    vary: Bounds | None = None,
    crop: str | Profile | None = None,
    stage: str | None = None,
    price: Price | None = None,
    preserve_mean_temperature: bool = True,
    *,
    max_chance: float = MAX_CHANCE,
    plan: pd.DataFrame | None = None,
    area: float | None = None,
    level: float = 0.8,
    **limit_overrides: Any,
) -> Advice:
    """Return the cheapest few changes to the 24 hours after `log` that keep each risk's chance under `max_chance`.

    `vary` gives the settings to search, each with its lowest and highest value. Otherwise they are those that suit the
    house, within what its log shows. `price` is per kWh of heat: a number, or a series by time. `plan` has the settings
    to start from, if they are not those of recent days. Further keywords replace the crop's limits, as in `cold=12`.
    """
    forecast = ForecastRequest(
        model,
        log,
        crop=crop,
        stage=stage,
        limit_overrides=limit_overrides,
        weather=weather,
        plan=plan,
        level=level,
        now=get_present_time(log),
    )
    request = AdviceRequest(
        forecast,
        vary=vary,
        price=price,
        area=area,
        max_chance=max_chance,
        preserve_mean_temperature=preserve_mean_temperature,
    )
    return Advice(run_advice(request))
