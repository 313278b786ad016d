"""Whether a house's stored advice may be shown. It is decided at each read, so that no job has to withdraw it."""

from dataclasses import dataclass
from typing import Any, Literal

from cloche.cautions import Caution
from cloche.forecasting.advice import withholds_advice
from cloche.messages import Message, Option
from cloche.service.alerts.watch_state import WatchState
from cloche.service.houses import House
from cloche.service.status import AdviceRun, ForecastSummary
from cloche.service.store.database import Connection
from cloche.service.store.latest import load_advice_run, load_forecast_summary, load_status

type WithheldReason = Literal["off", "no_forecast", "stale", "fault", "caution", "pending", "failed"]
"""The values appear in the HTTP API and in MQTT payloads."""


@dataclass(frozen=True)
class Withholding:
    """Why a house has no current advice."""

    reason: WithheldReason
    cause: Message
    """The same as a sentence."""
    cautions: tuple[Caution, ...] = ()
    """Those that withhold it."""


type AdviceState = AdviceRun | Withholding
"""A run means that the stored advice is current."""


def load_advice_state(db: Connection, house: House, watch: WatchState, now: float) -> AdviceState:
    forecast = check_advice_inputs(db, house, watch, now)
    if isinstance(forecast, Withholding):
        return forecast
    if (run := load_advice_run(db, house.id)) is None or run.is_outdated(forecast, now):
        return Withholding("pending", Message("service.advice_pending"))
    if run.problem is not None:
        return Withholding("failed", Message("service.advice_failed", cause=run.problem))
    return _check_cautions(run.caution_documents) or run


def check_advice_inputs(db: Connection, house: House, watch: WatchState, now: float) -> ForecastSummary | Withholding:
    """Return the house's latest forecast if advice can be given for it, and otherwise why not."""
    if house.settings.advice is None:
        return Withholding("off", Message("service.advice_off", option=Option("advice", True)))
    if (forecast := load_forecast_summary(db, house.id)) is None:
        return Withholding("no_forecast", Message("service.advice_without_forecast"))
    if forecast.is_stale(now):
        return Withholding("stale", Message("service.advice_stale"))
    sensor_fault = watch.cause if watch.reason in ("silent", "faulty") else None
    if fault := load_status(db, house.id).problem or sensor_fault:
        return Withholding("fault", Message("service.advice_fault", cause=fault))
    return _check_cautions(forecast.caution_documents) or forecast


def _check_cautions(documents: list[dict[str, Any]]) -> Withholding | None:
    cautions = tuple(filter(withholds_advice, map(Caution.from_document, documents)))
    return Withholding("caution", Message("service.advice_caution"), cautions) if cautions else None
