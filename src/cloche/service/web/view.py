"""The view of one house's state, shared by the API and the dashboard."""

import time
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum, auto
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pandas as pd

from cloche.cautions import Caution
from cloche.climate import crops
from cloche.climate.limits import RISK_KINDS
from cloche.durations import DAY, DAY_S, HOUR_S
from cloche.messages import Message, Option
from cloche.report.cautions import format_caution
from cloche.report.risks import TONES, format_first_risk, format_headline, format_risk, sort_by_grade
from cloche.report.words import Words
from cloche.risks.assessment import Risk
from cloche.risks.days import DayRisk, DaySummary, list_raised_risks
from cloche.risks.verdict import Verdict, decide_verdict
from cloche.service.advice.state import AdviceState, load_advice_state
from cloche.service.alerts.conditions import NOTICE_KINDS, TREND_KINDS
from cloche.service.alerts.episodes import format_episode_kind
from cloche.service.alerts.watch_state import WatchState, load_watch_state
from cloche.service.clock import MAX_CLOCK_SKEW_S, HouseClock
from cloche.service.houses import House, format_house_message, format_setting_option
from cloche.service.service import Service
from cloche.service.status import ForecastSummary, HouseStatus, LastReading
from cloche.service.store.alerts import list_open_episodes
from cloche.service.store.database import Connection
from cloche.service.store.houses import list_houses
from cloche.service.store.latest import load_forecast_summary, load_status

type HouseState = Literal["empty", "collecting", "training", "forecasting", "stale", "failing"]

_MAX_CURRENT_READING_AGE_S = 3 * HOUR_S


class _Priority(IntEnum):
    """The order of houses in a list."""

    CURRENT_RISK = auto()
    LIKELY_RISK = auto()
    POSSIBLE_RISK = auto()
    NEEDS_ATTENTION = auto()
    LATER_RISK = auto()
    NO_RISK = auto()
    NO_FORECAST_YET = auto()


_PRIORITY_BY_VERDICT = frozendict(
    now=_Priority.CURRENT_RISK,
    likely=_Priority.LIKELY_RISK,
    possible=_Priority.POSSIBLE_RISK,
    cannot_tell=_Priority.NEEDS_ATTENTION,
    unlikely=_Priority.NO_RISK,
)


class Badge(NamedTuple):
    """A house's state in a word or two."""

    text: str
    css_class: str


@dataclass(frozen=True)
class HouseView:
    house: House
    clock: HouseClock
    status: HouseStatus
    summary: ForecastSummary | None
    watch_state: WatchState
    advice: AdviceState
    alert_kinds: list[str]
    """The kinds of its open episodes."""
    problem: Message | None
    """Why there is no new forecast."""
    training_problem: Message | None
    weather_problem: Message | None
    has_pending_job: bool
    now: float

    @property
    def is_stale(self) -> bool:
        return self.summary is not None and self.summary.is_stale(self.now)

    @property
    def has_fresh_forecast(self) -> bool:
        """A house that is `failing` in one target may have a fresh forecast of the others."""
        return self.summary is not None and not self.is_stale

    @property
    def state(self) -> HouseState:
        if self.problem:
            return "failing"
        if self.summary is not None:
            return "stale" if self.is_stale else "forecasting"
        if self.status.log_end is None:
            return "training" if self.has_pending_job and self.house.field_names else "empty"
        return "collecting" if self.status.available_history_s < self.status.required_history_s else "training"

    @property
    def step(self) -> pd.Timedelta:
        return pd.Timedelta(seconds=self.status.step_s)

    @property
    def horizon(self) -> pd.Timedelta:
        return pd.Timedelta(seconds=self.summary.end - self.summary.start if self.summary else 0)

    @property
    def urgent_alert_kinds(self) -> list[str]:
        """`alert_kinds` without the early notices."""
        return [kind for kind in self.alert_kinds if kind not in NOTICE_KINDS.values()]

    @property
    def current_readings(self) -> dict[str, LastReading]:
        """The last readings of the targets that have one near the end of the log."""
        min_time = (self.status.log_end or 0) - _MAX_CURRENT_READING_AGE_S
        return {target: last for target, last in self.status.last_readings.items() if last.time > min_time}

    @property
    def clock_skew(self) -> Literal["ahead", "behind"] | None:
        """Whether the log ends in the future, or long ago although readings are still arriving."""
        if (log_end := self.status.log_end) is None:
            return None
        step_s = self.status.step_s
        if log_end - self.now > step_s + MAX_CLOCK_SKEW_S:
            return "ahead"
        is_receiving = self.now - (self.house.last_received_at or 0) < 2 * step_s
        return "behind" if is_receiving and self.now - log_end > 3 * step_s + MAX_CLOCK_SKEW_S else None

    @cached_property
    def risks(self) -> list[Risk]:
        return sort_by_grade(map(Risk.from_document, self.summary.risk_documents)) if self.summary else []

    @cached_property
    def later_risks(self) -> list[DayRisk]:
        """The cold and heat that a fresh forecast finds possible or likely after its first day."""
        if self.summary is None or self.is_stale:
            return []
        end, day_risks = (
            self.summary.first_day_end,
            list_raised_risks(list(map(DaySummary.from_document, self.summary.day_documents))),
        )
        return [item for item in day_risks if self.clock.to_unix_seconds(item.risk.extreme_time) > end]

    @cached_property
    def cautions(self) -> list[Caution]:
        return list(map(Caution.from_document, self.summary.caution_documents)) if self.summary else []

    @property
    def extra_alert_kinds(self) -> list[str]:
        """The risks and trends with an open episode that no current forecast accounts for."""
        forecast_kinds = [risk.kind for risk in self.raised_risks]
        return [kind for kind in self.alert_kinds if kind in (*RISK_KINDS, *TREND_KINDS) and kind not in forecast_kinds]

    @property
    def raised_risks(self) -> list[Risk]:
        """The risks that a current forecast finds present, likely or possible, the most urgent first."""
        if not self.has_fresh_forecast:
            return []
        risks = (risk for risk in self.risks if risk.current is not None or risk.grade in ("likely", "possible"))
        return sorted(risks, key=lambda risk: risk.current is None)

    @property
    def verdict(self) -> Verdict:
        """For the first 24 hours. An all-clear needs a fresh forecast, a watched temperature and no fault or alert."""
        verdict = decide_verdict(self.risks, self.cautions) if self.has_fresh_forecast else "cannot_tell"
        is_doubtful = self.problem or not self.watch_state.is_watched or self.urgent_alert_kinds
        return "cannot_tell" if verdict == "unlikely" and is_doubtful else verdict

    @property
    def sort_key(self) -> tuple[int, float]:
        """Sorts the most urgent house first: by priority, and then by descending chance."""
        priority = _PRIORITY_BY_VERDICT[self.verdict]
        if self.extra_alert_kinds:
            priority = _Priority.CURRENT_RISK
        elif self.state in ("empty", "collecting", "training") and not self.alert_kinds:
            priority = _Priority.NO_FORECAST_YET
        elif self.later_risks:
            priority = min(priority, _Priority.LATER_RISK)
        return priority, -max((risk.chance for risk in self.risks if self.has_fresh_forecast), default=0)

    def format_badge(self, words: Words) -> Badge:
        if self.extra_alert_kinds and self.verdict != "now":
            return Badge(
                words("dashboard.state.alert", name=format_episode_kind(self.extra_alert_kinds[0], words)), "bad"
            )
        if self.summary is not None and self.raised_risks:
            text = format_risk(self.raised_risks[0], self.clock.to_timestamp(self.summary.start), words)
            return Badge(f"{text.name} {text.badge}", TONES[self.verdict])
        if self.state != "forecasting":
            return Badge(words(f"dashboard.state.{self.state}"), self.state)
        if self.verdict == "unlikely" and self.later_risks:
            return Badge(format_episode_kind(NOTICE_KINDS[self.later_risks[0].risk.kind], words), "warn")
        key = self.verdict if self.watch_state.is_watched else "unwatched"
        return Badge(words(f"dashboard.state.{key}"), TONES[self.verdict])

    def format_main_risk(self, words: Words) -> str:
        """Describe the first of `raised_risks`, if there is one."""
        if self.summary is None or not self.raised_risks:
            return ""
        return format_risk(self.raised_risks[0], self.clock.to_timestamp(self.summary.start), words).sentence

    def format_later_risk(self, words: Words) -> str:
        if not self.later_risks:
            return ""
        return words("days.later", text=format_first_risk(self.later_risks, words))

    def format_state(self, words: Words) -> str:
        """Describe the state in a sentence."""
        if self.problem:
            return format_page_problem(self.problem, words)
        if self.summary is None:
            available_s, required_s = self.status.available_history_s, self.status.required_history_s
            return words(
                f"dashboard.message.{self.state}",
                available=words.format_duration(timedelta(seconds=available_s)),
                remaining=words.format_duration(timedelta(seconds=required_s - available_s)),
            )
        if self.is_stale:
            start = self.summary.start
            return words(
                "dashboard.message.stale", time=self.format_time(start, words), age=self.format_age(start, words)
            )
        return self.format_headline(words)[0]

    def format_headline(self, words: Words) -> tuple[str, str]:
        """Return the sentence that sums up the first day's risks, and its CSS class."""
        headline, tone = format_headline(self.risks, min(self.horizon, DAY), words, self.cautions)
        return headline, TONES[self.verdict] if self.has_fresh_forecast else tone

    def format_cautions(self, words: Words) -> list[str]:
        start = self.clock.to_timestamp(self.summary.start if self.summary else self.now)
        return [format_caution(caution, start, words) for caution in self.cautions]

    def format_time(self, time_s: float, words: Words) -> str:
        return words.format_datetime(self.clock.to_timestamp(time_s))

    def format_age(self, time_s: float, words: Words) -> str:
        age_s = self.now - time_s
        if age_s < 60:
            return words("dashboard.just_now")
        resolution_s = DAY_S if age_s >= 2 * DAY_S else HOUR_S if age_s >= 3 * HOUR_S else 60
        duration = timedelta(seconds=age_s // resolution_s * resolution_s)
        return words("dashboard.ago", duration=words.format_duration(duration))

    def format_crop(self, words: Words) -> str:
        settings = self.house.settings
        crop_profile = crops.get_profile(settings.crop)
        profiles = (crop_profile, crop_profile.get_stage(settings.stage))[: bool(settings.crop) + bool(settings.stage)]
        return words.join_items(profile.get_title(words.lang) for profile in profiles) or words("forecast.no_crop")

    def format_weather_state(self, words: Words) -> str:
        state = self.summary.weather_state if self.summary else "none"
        if state == "none":
            return words("dashboard.weather.missing" if self.house.settings.location else "forecast.without_weather")
        return words("forecast.with_weather" if state == "used" else f"dashboard.weather.{state}")

    def to_document(self) -> dict[str, Any]:
        """Return the API's description of the house."""
        status, clock = self.status, self.clock
        return {
            "name": self.house.name,
            "state": self.state,
            "message": format_house_message(self.problem) if self.problem else self.format_state(Words()),
            "history_hours": round(status.available_history_s / HOUR_S, 1),
            "hours_still_needed": round(max(status.required_history_s - status.available_history_s, 0) / HOUR_S, 1),
            "step_minutes": status.step_s / 60,
            "last_readings": {
                target: {"time": clock.to_timestamp(last.time).isoformat(), "value": last.value}
                for target, last in status.last_readings.items()
            },
            "future_readings_ignored": status.future_reading_count,
            "clock": self.clock_skew,
            "forecast_start": self.summary and clock.to_timestamp(self.summary.start).isoformat(),
            "verdict": self.verdict,
            "watch": self.watch_state.to_document(),
            "cautions": [caution.to_document() for caution in self.cautions],
            "risks": [risk.to_document() for risk in self.risks],
            "alerts": self.alert_kinds,
            "training_problem": self.training_problem and format_house_message(self.training_problem),
            "weather_problem": self.weather_problem and format_house_message(self.weather_problem),
            "settings": self.house.settings.model_dump(),
        }


def format_page_problem(message: Message, words: Words) -> str:
    """Return the text of `message`, with its options named as the settings page labels them."""

    def format_option(option: Option) -> str:
        match option:
            case Option(name="units", key="air_temp", value="C" | "F" as unit):
                label = f"{words('dashboard.form.unit')} °{unit}"
            case Option(name="units" | "columns"):
                label = words("dashboard.form.fields")
            case Option(name="timezone"):
                label = words("dashboard.form.zone")
            case Option(name="horizon"):
                label = words("dashboard.form.horizon")
            case _:
                return format_setting_option(option, words.lang)
        return words("dashboard.in_settings", label=label)

    return message.format(words.lang, format_option)


def load_house_view(service: Service, db: Connection, house: House) -> HouseView:
    forecast_scheduler, training_scheduler = service.forecast_scheduler, service.training_scheduler
    has_pending_job = forecast_scheduler.is_pending(house.id) or training_scheduler.is_pending(house.id)
    status, summary = load_status(db, house.id), load_forecast_summary(db, house.id)
    training_problem = training_scheduler.errors.get(house.id)
    forecast_problem = forecast_scheduler.errors.get(house.id) or status.problem
    now = time.time()
    watch_state = load_watch_state(db, house, service.config, now)
    return HouseView(
        house=house,
        clock=house.get_clock(service.config),
        status=status,
        summary=summary,
        watch_state=watch_state,
        advice=load_advice_state(db, house, watch_state, now),
        alert_kinds=[episode.kind for episode in list_open_episodes(db, house.id)],
        problem=forecast_problem or (training_problem if summary is None else None),
        training_problem=training_problem,
        weather_problem=service.weather_fetcher.errors.get(house.id),
        has_pending_job=has_pending_job,
        now=now,
    )


def load_all_house_views(service: Service) -> list[HouseView]:
    """Return the view of every house, the most urgent first."""
    with service.database.begin_read() as db:
        views = [load_house_view(service, db, house) for house in list_houses(db)]
    return sorted(views, key=lambda view: view.sort_key)
