"""The current condition of each kind of episode, from a house's measurements and its forecast."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

import pandas as pd

from cloche.cautions import Caution, CautionKind
from cloche.climate.limits import LIMIT_SPECS, RISK_KINDS
from cloche.durations import HOUR_S
from cloche.messages import Message, Option
from cloche.quantities import TARGETS
from cloche.report.cautions import format_caution
from cloche.report.risks import format_first_risk, format_risk
from cloche.report.temperature import convert_to_celsius
from cloche.report.words import Words
from cloche.risks.assessment import Risk
from cloche.risks.days import DayRisk, DaySummary
from cloche.service.alerts.severity import RECOVERY_C, compute_severity, is_frost, is_severe
from cloche.service.alerts.watch_state import Measurements, Probe
from cloche.service.clock import MAX_CLOCK_SKEW_S
from cloche.service.config import ServiceConfig
from cloche.service.houses import format_house_message
from cloche.service.sensors import Sensor
from cloche.service.status import ForecastSummary, HouseStatus, compute_max_forecast_age_s

SILENT_KIND = "silent"
"""The kind of episode for a house that sends nothing. With `_` and a target appended, it is for one sensor."""
UNWATCHED_KIND = "unwatched"
"""Readings arrive, but no temperature can be compared with the limits."""
FAILING_KIND = "failing"
"""Readings arrive, but they give no forecast, or none of one target."""
TEMPERATURE_KINDS = ("cold", "heat")
NOTICE_KINDS = frozendict(cold="cold_ahead", heat="heat_ahead")
"""By risk, the kind of episode for the days after the first."""
TREND_KINDS = (CautionKind.FALLING, CautionKind.RISING, CautionKind.SUDDEN_JUMP)

RISK_CLEAR_DELAY_S = HOUR_S
"""A risk's episode closes once it has been clear for this long."""
_NOTICE_CLEAR_DELAY_S = 6 * HOUR_S
"""A distant risk comes and goes with each run of a weather model."""
_TREND_CLEAR_DELAY_S = 3 * HOUR_S
_CLEAR_MARGIN_C = 1.0
"""How far within its limit a measured temperature must be to count as clear."""
_MIN_SETTLED_COUNT = 6
"""A new house's fields may arrive one by one, so it raises no alert about them before one has this many readings."""


@dataclass(frozen=True)
class Condition:
    """The current state of one kind of episode. If it is neither triggered nor clear, the episode stays as it is."""

    kind: str
    is_triggered: bool = False
    is_clear: bool = False
    format_message: Callable[[], str] = str
    """Called only when an alert or an all-clear is sent, since most checks change nothing."""
    time: float = 0
    clear_delay_s: float = 0
    """How long it must stay clear, measured by `time`."""
    reading: float | None = None
    """The measured temperature."""
    severity: int = 0
    """That of `reading`."""
    retained_severity: int | None = None
    """The highest severity from which `reading` has not recovered."""
    is_severe: bool = False
    is_frost: bool = False
    """Whether frost is measured or forecast."""
    risk_document: dict[str, Any] | None = None
    caution_documents: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class ConditionEvaluator:
    measurements: Measurements
    status: HouseStatus
    summary: ForecastSummary | None
    job_problem: Message | None
    """Why the house's forecast or training job keeps failing."""
    config: ServiceConfig
    service_started_at: float
    superseded: Sequence[Sensor] = ()
    """The sensors' earlier states within the batch that is being stored."""

    def evaluate_conditions(self) -> Iterator[Condition]:
        """Yield a condition for each kind that is monitored."""
        if self.measurements.sensors:
            yield from self._evaluate_silence()
            yield self._evaluate_unwatched()
            yield self._evaluate_failing()
        limits = self.measurements.house.settings.resolve_limits()
        for kind in RISK_KINDS:
            if (limit := getattr(limits, kind)) is None:
                continue
            if kind in TEMPERATURE_KINDS and self.measurements.list_probes("air_temp"):
                yield self._evaluate_temperature(kind, limit)
            elif self.summary is not None:
                yield self._evaluate_risk(kind)
            if kind in NOTICE_KINDS and self.summary is not None and self.summary.day_documents:
                yield from self._evaluate_notice(kind, self.summary)
        if self.summary is not None:
            yield from (self._evaluate_trend(kind, self.summary) for kind in TREND_KINDS)

    @property
    def _words(self) -> Words:
        return self.config.words

    @property
    def _grace_s(self) -> float:
        """How long a house's fields have to arrive, after the service starts or the house resumes."""
        return compute_max_forecast_age_s(self.status.step_s)

    @property
    def _live_duration_s(self) -> float:
        """For how long the house has been sending without a gap."""
        measurements = self.measurements
        min_time = measurements.now - measurements.timeout_s
        starts = (sensor.live_since for sensor in measurements.sensors if sensor.last_received_at >= min_time)
        return measurements.now - max(min(starts, default=measurements.now), self.service_started_at)

    @property
    def _is_settled(self) -> bool:
        max_count = max(sensor.reading_count for sensor in self.measurements.sensors)
        return max_count >= _MIN_SETTLED_COUNT or self._live_duration_s > self._grace_s

    @property
    def _current_summary(self) -> ForecastSummary | None:
        """The forecast, unless its first day has passed."""
        return self.summary if self.summary is not None and self.summary.first_day_end > self.measurements.now else None

    def _evaluate_silence(self) -> Iterator[Condition]:
        measurements, words = self.measurements, self._words

        def format_house_silence() -> str:
            if not measurements.is_silent:
                return words("alerts.resumed")
            last_time = measurements.house.get_clock(self.config).to_timestamp(measurements.last_received_at)
            duration = words.format_duration(timedelta(seconds=measurements.timeout_s))
            return words("alerts.silent", duration=duration, time=words.format_datetime(last_time))

        is_triggered = measurements.is_silent and measurements.now - self.service_started_at > self._grace_s
        yield Condition(SILENT_KIND, is_triggered, not measurements.is_silent, format_house_silence)
        for target in TARGETS:
            if measurements.list_probes(target):
                yield self._evaluate_target_silence(target)

    def _evaluate_target_silence(self, target: str) -> Condition:
        measurements, kind = self.measurements, f"{SILENT_KIND}_{target}"
        if measurements.select_live_probes(target):
            return Condition(kind, is_clear=True, format_message=lambda: self._words("alerts.resumed"))
        sensor = measurements.get_main_sensor(target)
        has_only_impossible_values = sensor.last_time - sensor.time > measurements.timeout_s
        # If the other fields stopped at about the same time, it is the house that is silent.
        has_stopped_alone = (
            measurements.last_received_at - sensor.received_at > self._grace_s and self._live_duration_s > self._grace_s
        )
        cause = measurements.describe_silence(target)
        if target == "air_temp":
            cause = Message("alerts.not_watched", cause=cause)
        is_triggered = not measurements.is_silent and (has_only_impossible_values or has_stopped_alone)
        return Condition(kind, is_triggered, format_message=lambda: format_house_message(cause, self._words.lang))

    def _evaluate_unwatched(self) -> Condition:
        state, words = self.measurements.watch_state, self._words
        return Condition(
            UNWATCHED_KIND,
            is_triggered=state.reason == "faulty" or (state.reason == "no_temperature" and self._is_settled),
            is_clear=state.is_watched,
            format_message=lambda: state.format_cause(words) or words("alerts.watched"),
        )

    def _evaluate_failing(self) -> Condition:
        measurements, status, summary, words = self.measurements, self.status, self.summary, self._words
        # The episodes about silent sensors already cover a house without a live target.
        if not any(map(measurements.select_live_probes, TARGETS)):
            return Condition(FAILING_KIND)
        problem = self.job_problem or status.problem or self._find_stale_forecast_cause()
        if problem is None:
            if summary is None:
                is_clear = status.available_history_s < status.required_history_s
            else:
                is_clear = not summary.is_stale(measurements.now)
            return Condition(FAILING_KIND, is_clear=is_clear, format_message=lambda: words("alerts.failure_ended"))

        def format_message() -> str:
            note = words("alerts.still_watched") if measurements.watch_state.is_watched else ""
            return words.join_sentences([format_house_message(problem, words.lang), note])

        return Condition(FAILING_KIND, self._is_settled, format_message=format_message)

    def _find_stale_forecast_cause(self) -> Message | None:
        """Return why no forecast has followed the readings that have arrived for longer than the timeout."""
        measurements, summary = self.measurements, self.summary
        # Measured to the last arrival, so that a house which has only just stopped does not count.
        min_fresh_time = measurements.last_received_at - measurements.timeout_s
        if summary is None or not summary.is_stale(min_fresh_time) or self._live_duration_s <= measurements.timeout_s:
            return None
        sensor = max(measurements.sensors, key=lambda item: item.last_received_at)
        if (skew_s := abs(sensor.last_time - sensor.last_received_at)) > MAX_CLOCK_SKEW_S:
            return Message("alerts.wrong_clock", duration=timedelta(minutes=skew_s // 60))
        return Message("alerts.forecast_stale")

    def _evaluate_risk(self, kind: str) -> Condition:
        """Judge a risk by the forecast alone."""
        if (summary := self._current_summary) is None:
            return Condition(kind)
        if (document := next((item for item in summary.risk_documents if item["kind"] == kind), None)) is None:
            return Condition(kind)

        def format_message() -> str:
            start = self.measurements.house.get_clock(self.config).to_timestamp(summary.start)
            sentence = format_risk(Risk.from_document(document), start, self._words).sentence
            return self._words.join_sentences([*self._format_cautions(summary.caution_documents), sentence])

        threshold, extreme = self.config.alerts.chance, document["extreme"]
        is_triggered = document["chance"] >= threshold
        return Condition(
            kind,
            is_triggered,
            is_clear=document["chance"] < threshold / 2 and document.get("grade") != "cannot_tell",
            format_message=format_message,
            time=summary.start,
            clear_delay_s=RISK_CLEAR_DELAY_S,
            is_frost=is_triggered and extreme is not None and is_frost(kind, extreme, document["limit"]),
            risk_document=document,
            caution_documents=summary.caution_documents,
        )

    def _evaluate_notice(self, kind: str, summary: ForecastSummary) -> Iterator[Condition]:
        """Judge the days after the first. A risk that has moved into the first day is not clear."""
        threshold, words = self.config.alerts.chance, self._words
        documents = [(day, risk) for day in summary.day_documents for risk in day["risks"] if risk["kind"] == kind]
        is_low = all(risk["chance"] < threshold / 2 for _, risk in documents)
        if is_low and summary.weather_state != "used":
            return  # Without weather no all-clear can follow, so an open episode is closed without one.
        if summary.is_stale(self.measurements.now):
            yield Condition(NOTICE_KINDS[kind])
            return
        clock = self.measurements.house.get_clock(self.config)
        later = [
            (day, risk)
            for day, risk in documents
            if risk["chance"] >= threshold
            and clock.to_unix_seconds(pd.Timestamp(risk["extreme_time"])) > summary.first_day_end
        ]

        def format_message() -> str:
            if not later:
                return words("alerts.notice.clear", risk=words(f"risks.noun.{kind}"))
            day_risks = [DayRisk(DaySummary.from_document(day), Risk.from_document(risk)) for day, risk in later]
            cautions = self._format_cautions(summary.caution_documents)
            note = words("alerts.notice.early" if summary.weather_state == "used" else "alerts.notice.without_weather")
            sentence = words("days.later", text=format_first_risk(day_risks, words))
            return words.join_sentences([*cautions, sentence, note])

        yield Condition(
            NOTICE_KINDS[kind],
            is_triggered=bool(later),
            is_clear=bool(documents) and is_low and all(risk["grade"] != "cannot_tell" for _, risk in documents),
            format_message=format_message,
            time=summary.start,
            clear_delay_s=_NOTICE_CLEAR_DELAY_S,
            is_frost=any(is_frost(kind, risk["extreme"], risk["limit"]) for _, risk in later),
            risk_document=later[0][1] if later else None,
            caution_documents=summary.caution_documents,
        )

    def _evaluate_temperature(self, kind: str, limit: float) -> Condition:
        """Judge cold or heat by the worst probe. The forecast can raise an alert too, and can withhold an all-clear."""
        forecast, words, direction = self._evaluate_risk(kind), self._words, LIMIT_SPECS[kind].direction
        probes = self._select_temperature_probes(kind, limit)
        samples = [(probe.value, probe.sensor) for probe in probes if probe.value is not None]
        if not samples:
            return replace(forecast, is_clear=False)
        value, sensor = max(samples, key=lambda sample: direction * sample[0])
        severity = compute_severity(kind, value, limit)

        def format_message() -> str:
            if not severity and forecast.risk_document is not None:
                return forecast.format_message()
            arrival = self.measurements.house.get_clock(self.config).to_timestamp(sensor.received_at)
            key = "clear" if not severity else f"earlier_{kind}" if sensor in self.superseded else kind
            sentence = words(
                f"alerts.measured.{key}",
                limit=words.format_limit("air_temp", limit),
                value=words.format_amount("air_temp", value),
                time=words.format_datetime(arrival),
            )
            # The other cautions qualify the forecast, and would only push the measurement off a phone's screen.
            trends = self._select_trend_cautions(TREND_KINDS)
            return words.join_sentences([*self._format_cautions(trends), sentence])

        def format_with_unit_note() -> str:
            probe = next(probe for probe in probes if probe.sensor is sensor)
            if kind != "heat" or not self.measurements.has_ambiguous_unit(probe):
                return format_message()
            option, celsius_option = (Option("units", unit, key="air_temp") for unit in "FC")
            note = Message(
                "alerts.ambiguous_unit",
                field=sensor.field,
                value=value,
                celsius=convert_to_celsius(value),
                option=option,
                celsius_option=celsius_option,
            )
            return words.join_sentences([format_house_message(note, words.lang), format_message()])

        risk_document = forecast.risk_document
        if severity and (risk_document is None or risk_document.get("current") is None):
            risk_document = self._build_measured_risk(kind, limit, value, sensor.received_at).to_document()
        is_forecast_clear = forecast.is_clear or forecast.risk_document is None
        # In °F, the end of the heat would be the start of a frost.
        may_be_frost = kind == "heat" and any(map(self.measurements.has_ambiguous_unit, probes))
        return replace(
            forecast,
            is_triggered=forecast.is_triggered or severity > 0,
            is_clear=is_forecast_clear and not may_be_frost and direction * (limit - value) >= _CLEAR_MARGIN_C,
            format_message=format_with_unit_note,
            time=sensor.time,
            clear_delay_s=RISK_CLEAR_DELAY_S,
            risk_document=risk_document,
            reading=value,
            severity=severity,
            retained_severity=compute_severity(kind, value + direction * RECOVERY_C, limit),
            is_severe=is_severe(kind, value, limit),
            is_frost=is_frost(kind, value, limit) or (forecast.is_frost and not severity),
        )

    def _select_temperature_probes(self, kind: str, limit: float) -> list[Probe]:
        """Return the sound probes, and any other reading that is certainly past `limit`."""
        measurements = self.measurements
        probes = measurements.temperature_probes
        meanings = {(probe.sensor.field, probe.sensor.sender_id): probe.meaning for probe in probes}
        others = [
            Probe(sensor, meaning)
            for sensor in self.superseded
            if (meaning := meanings.get((sensor.field, sensor.sender_id)))
        ]
        if kind == "cold":
            # A value that is too cold in °C is colder still in °F.
            others += filter(measurements.has_suspect_unit, measurements.select_live_probes("air_temp"))
        return probes + [
            probe for probe in others if probe.value is not None and compute_severity(kind, probe.value, limit)
        ]

    def _build_measured_risk(self, kind: str, limit: float, value: float, received_at: float) -> Risk:
        """Describe a measurement past `limit` in the form of a forecast's risk, for the programs that read those."""
        time = self.measurements.house.get_clock(self.config).to_timestamp(received_at)
        return Risk(
            kind,
            "air_temp",
            limit,
            needs=pd.Timedelta(0),
            chance=1.0,
            extreme=value,
            extreme_time=time,
            start=time,
            length=pd.Timedelta(0),
            ongoing=True,
            current=value,
        )

    def _evaluate_trend(self, kind: CautionKind, summary: ForecastSummary) -> Condition:
        cautions = self._select_trend_cautions([kind])
        return Condition(
            kind.value,
            is_triggered=bool(cautions),
            is_clear=not cautions,
            format_message=lambda: self._words.join_sentences(self._format_cautions(cautions)),
            time=summary.start,
            clear_delay_s=_TREND_CLEAR_DELAY_S,
            caution_documents=summary.caution_documents,
        )

    def _select_trend_cautions(self, kinds: Iterable[CautionKind]) -> list[dict[str, Any]]:
        """Return the cautions of `kinds` about the temperature, unless the forecast is stale."""
        if self.summary is None or self.summary.is_stale(self.measurements.now):
            return []
        documents = self.summary.caution_documents
        return [item for item in documents if item["kind"] in kinds and item.get("column") == "air_temp"]

    def _format_cautions(self, documents: list[dict[str, Any]]) -> list[str]:
        if self.summary is None:
            return []
        start = self.measurements.house.get_clock(self.config).to_timestamp(self.summary.start)
        return [format_caution(Caution.from_document(document), start, self._words) for document in documents]
