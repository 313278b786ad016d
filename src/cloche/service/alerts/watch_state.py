"""Whether a house's temperature is being compared with its limits, and if not, why."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

from cloche.durations import DAY_S, HOUR_S
from cloche.errors import InputError
from cloche.messages import Message, Option
from cloche.quantities import QUANTITIES
from cloche.report.temperature import FREEZING_POINT_F
from cloche.report.words import Words
from cloche.service.config import ServiceConfig
from cloche.service.houses import House, format_house_message
from cloche.service.sensors import MIN_TAKEOVER_COUNT, FieldMeaning, Sensor, is_plausible, is_stray, resolve_field
from cloche.service.status import HouseStatus, compute_silence_timeout_s
from cloche.service.store.database import Connection
from cloche.service.store.latest import load_status
from cloche.service.store.sensors import list_sensors

type UnwatchedReason = Literal["no_live_readings", "no_temperature", "silent", "faulty", "no_limits"]
"""The values appear in the HTTP API and in MQTT payloads."""

_MAX_MEAN_TEMPERATURE_C = 45
"""No crop's air is hotter than this on average: such values are in °F."""
_MIN_AMBIGUOUS_MEAN_C = 25
"""A thermometer that has averaged over `FREEZING_POINT_F`, and still averages over this, may be a cold house in °F."""
_MIN_UNIT_EVIDENCE_S = 3 * DAY_S
"""Over a shorter time, a freeze in °F could have brought the mean down too."""
_STUCK_MARGIN = 1.5
"""A probe with a coarse resolution is stuck only after this multiple of its longest constant period."""
_MAX_LISTED_FIELD_COUNT = 10


@dataclass(frozen=True)
class WatchState:
    reason: UnwatchedReason | None = None
    """Why the temperature is not watched. None if it is."""
    cause: Message | None = None
    """The same as a sentence."""

    @property
    def is_watched(self) -> bool:
        return self.reason is None

    def format_cause(self, words: Words) -> str:
        """Return why the temperature is not watched, or an empty string if it is."""
        return "" if self.cause is None else format_house_message(self.cause, words.lang)

    def to_document(self) -> dict[str, Any]:
        return {"watched": self.is_watched, "reason": self.reason, "message": self.format_cause(Words()) or None}


class Probe(NamedTuple):
    """A sensor that measures a target."""

    sensor: Sensor
    meaning: FieldMeaning

    @property
    def value(self) -> float | None:
        """In cloche's unit. It is checked again here, because the house's unit may have changed since it arrived."""
        value = self.sensor.value
        return self.meaning.convert(value) if value is not None and is_plausible(self.meaning, value) else None


@dataclass(frozen=True)
class Measurements:
    """What a house's sensors show at `now`."""

    house: House
    sensors: list[Sensor]
    timeout_s: float
    """A sensor is silent after this long."""
    now: float

    @cached_property
    def last_received_at(self) -> float:
        return max((sensor.last_received_at for sensor in self.sensors), default=0.0)

    @property
    def is_silent(self) -> bool:
        return self.now - self.last_received_at > self.timeout_s

    @cached_property
    def temperature_probes(self) -> list[Probe]:
        """The probes whose values are compared with the limits."""
        return [probe for probe in self.select_live_probes("air_temp") if self._find_fault(probe) is None]

    @cached_property
    def watch_state(self) -> WatchState:
        reason, cause = next(self._find_unwatched_reasons(), (None, None))
        return WatchState(reason, cause and Message("alerts.not_watched", cause=cause))

    def list_probes(self, target: str) -> list[Probe]:
        """Return the sensors of `target`: those that the settings declare, if there are any."""
        probes = [probe for probe in self._probes if probe.meaning.target == target]
        return [probe for probe in probes if probe.meaning.is_declared] or probes

    def select_live_probes(self, target: str) -> list[Probe]:
        """Return the probes of `target` that have a recent plausible value, without the strays."""
        probes = self.list_probes(target)
        counts = _count_readings_by_field(probes)
        max_count, live = max(counts.values(), default=0), [probe for probe in probes if self._is_live(probe)]
        established = [probe for probe in live if not is_stray(counts[probe.sensor.field], max_count)]
        selected = established or [probe for probe in live if counts[probe.sensor.field] >= MIN_TAKEOVER_COUNT]
        # As in the log reader, a regular field that has the target's own name takes precedence.
        canonical = [probe for probe in selected if probe.sensor.field == target and 2 * counts[target] >= max_count]
        return canonical or selected

    def has_suspect_unit(self, probe: Probe) -> bool:
        """Return whether a thermometer may be in °F. Only a stated unit ends the doubt: a freeze would look mild."""
        mean, has_unit = probe.sensor.max_mean, "air_temp" in self.house.settings.units
        return not has_unit and mean is not None and probe.meaning.convert(mean) > _MAX_MEAN_TEMPERATURE_C

    def has_ambiguous_unit(self, probe: Probe) -> bool:
        """Return whether a thermometer's values suit a hot house in °C as well as a freezing one in °F."""
        sensor = probe.sensor
        has_unit = "air_temp" in self.house.settings.units or probe.meaning.offset != 0
        is_celsius = sensor.mean <= _MIN_AMBIGUOUS_MEAN_C and self.now - sensor.live_since >= _MIN_UNIT_EVIDENCE_S
        return not has_unit and (sensor.max_mean or 0) > FREEZING_POINT_F and not is_celsius

    def get_main_sensor(self, target: str) -> Sensor:
        """Return the sensor that sent last, among those of the most frequent field of `target`."""
        counts = _count_readings_by_field(probes := self.list_probes(target))
        return max((probe.sensor for probe in probes), key=lambda item: (counts[item.field], item.last_received_at))

    def describe_silence(self, target: str) -> Message:
        """Say why `target`, which has probes, has no live one."""
        sensor = self.get_main_sensor(target)
        if self.now - sensor.last_received_at <= self.timeout_s:
            return Message("alerts.impossible_value", field=sensor.field, value=sensor.last_value)
        return Message("alerts.field_silent", field=sensor.field, duration=timedelta(seconds=self.timeout_s))

    @cached_property
    def _probes(self) -> list[Probe]:
        pairs = ((sensor, resolve_field(sensor.field, self.house.settings)) for sensor in self.sensors)
        return [Probe(sensor, meaning) for sensor, meaning in pairs if meaning]

    def _is_live(self, probe: Probe) -> bool:
        sensor = probe.sensor
        age_s = max(self.now - sensor.received_at, sensor.last_time - sensor.time)
        return probe.value is not None and age_s <= self.timeout_s

    def _find_fault(self, probe: Probe) -> Message | None:
        sensor = probe.sensor
        if self.has_suspect_unit(probe):
            celsius, fahrenheit = (Option("units", unit, key="air_temp") for unit in "CF")
            return Message(
                "alerts.suspect_unit", field=sensor.field, value=sensor.max_mean, celsius=celsius, option=fahrenheit
            )
        min_stuck_s = QUANTITIES["air_temp"].stuck_hours * HOUR_S
        stuck_s = min(max(min_stuck_s, _STUCK_MARGIN * sensor.longest_constant_s), DAY_S)
        if sensor.received_at - sensor.changed_at >= stuck_s:
            return Message("alerts.stuck", field=sensor.field, value=sensor.value, duration=timedelta(seconds=stuck_s))
        return None

    def _find_unwatched_reasons(self) -> Iterator[tuple[UnwatchedReason, Message | None]]:
        """Yield the most basic reason first. Only that one is valid."""
        if not self.sensors:
            yield "no_live_readings", Message("alerts.no_live_readings")
        if self.is_silent:
            yield "silent", Message("alerts.house_silent", duration=timedelta(seconds=self.timeout_s))
        if not self.list_probes("air_temp"):
            names = sorted({sensor.field for sensor in self.sensors})[:_MAX_LISTED_FIELD_COUNT]
            option = Option("columns", "FIELD", key="air_temp")
            yield "no_temperature", Message("alerts.no_temperature", names=names, option=option)
        if not (live_probes := self.select_live_probes("air_temp")):
            yield "silent", self.describe_silence("air_temp")
        if not self.temperature_probes:
            yield "faulty", self._find_fault(live_probes[0])
        try:
            limits = self.house.settings.resolve_limits()
        except InputError as error:
            yield "faulty", error.message
        else:
            if limits.cold is None and limits.heat is None:
                yield "no_limits", Message("alerts.no_limits")


def _count_readings_by_field(probes: list[Probe]) -> Counter[str]:
    counts = Counter[str]()
    for probe in probes:
        counts[probe.sensor.field] += probe.sensor.reading_count
    return counts


def load_measurements(
    db: Connection, house: House, status: HouseStatus, config: ServiceConfig, now: float
) -> Measurements:
    return Measurements(house, list_sensors(db, house.id), compute_silence_timeout_s(config, status.step_s), now)


def load_watch_state(db: Connection, house: House, config: ServiceConfig, now: float) -> WatchState:
    return load_measurements(db, house, load_status(db, house.id), config, now).watch_state
