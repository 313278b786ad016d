"""A house as a Home Assistant device: its discovery messages, and the state that its entities read."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple, get_args

from cloche.advice.summary import Status
from cloche.climate.limits import RISK_KINDS
from cloche.quantities import QUANTITIES
from cloche.report.words import Words
from cloche.risks.assessment import MIN_POSSIBLE_CHANCE
from cloche.risks.verdict import Verdict
from cloche.service.alerts.conditions import NOTICE_KINDS, SILENT_KIND
from cloche.service.alerts.watch_state import WatchState
from cloche.service.houses import House
from cloche.service.status import compute_max_forecast_age_s, count_first_day_steps, count_hour_steps

MAX_ATTRIBUTE_BYTES = 16_000
"""Home Assistant records no attributes over 16,384 bytes, and adds some of its own."""

_DEVICE_CLASS_BY_TARGET = frozendict(air_temp="temperature", air_rh="humidity", co2="carbon_dioxide")
"""With a device class, Home Assistant converts values to the user's units."""
_STATISTICS = ("1h", "low", "high")
_ACTION_KEYS = ("lever", "value", "start", "end", "instruction", "gain")
_MAX_MESSAGE_LENGTH = 1500
"""Characters. Escaped, a Chinese one takes 6 bytes."""


class DeviceSpec(NamedTuple):
    """What determines a house's entities."""

    step_s: int
    targets: list[str]
    has_days: bool
    """Whether its horizon is longer than a day."""
    has_advice: bool


def build_state(
    forecast: dict[str, Any] | None, step_s: int, alert_kinds: Collection[str], watch: WatchState, words: Words
) -> dict[str, Any]:
    """Summarize the result of `build_forecast_payload`. What is not known is null, which Home Assistant shows so."""
    fresh = forecast if forecast is not None and not forecast["stale"] else {}
    # Automations act on the risks, the verdict and the extremes, so those never look past the first day.
    first_day, first_day_count = fresh.get("first_day", fresh), count_first_day_steps(step_s)
    all_rows, cautions = fresh.get("forecast", []), fresh.get("caution_details", [])
    rows, later_rows = all_rows[:first_day_count], all_rows[first_day_count:]
    state: dict[str, Any] = {
        "verdict": first_day.get("verdict", "cannot_tell"),
        "cautions": _truncate_attribute(cautions),
        "unwatched": not watch.is_watched,
        "watch": {"reason": watch.reason, "message": watch.format_cause(words) or None},
        "issued": forecast and forecast["issued"],
    }
    steps_per_hour = count_hour_steps(step_s)
    for target in _DEVICE_CLASS_BY_TARGET:
        values = [round(row[target], 1) for row in rows if row.get(target) is not None]
        statistics = (values[:steps_per_hour][-1], min(values), max(values)) if values else (None, None, None)
        state |= {f"{target}_{name}": value for name, value in zip(_STATISTICS, statistics, strict=True)}
    chances = {risk["kind"]: risk["chance"] for risk in first_day.get("risks", []) if risk["chance"] is not None}
    for kind in RISK_KINDS:
        state[f"{kind}_chance"] = round(100 * chances[kind]) if kind in chances else None
        state[f"{kind}_alert"] = True if kind in alert_kinds else False if kind in chances else None
    state[SILENT_KIND] = any(kind.startswith(SILENT_KIND) for kind in alert_kinds)
    state["hourly"] = _truncate_attribute(
        [
            {key: value for key, value in row.items() if key.startswith(("time", *_DEVICE_CLASS_BY_TARGET))}
            for row in rows[steps_per_hour - 1 :: steps_per_hour] + later_rows
        ]
    )
    return state | _build_week_state(fresh, alert_kinds)


def build_advice_state(advice: dict[str, Any], words: Words) -> dict[str, Any]:
    """Summarize the API's `advice` document. While it is withheld, there are no actions."""
    message = words.join_sentences([*advice["summary"], *advice["cautions"]])[:_MAX_MESSAGE_LENGTH]
    details = {"reason": advice["reason"], "expires": advice.get("expires"), "message": message}
    actions = [{key: action[key] for key in _ACTION_KEYS} for action in advice.get("advised", {}).get("actions", [])]
    details["actions"] = _truncate_attribute(actions, MAX_ATTRIBUTE_BYTES - len(json.dumps(details)))
    return {"advice": advice["status"], "advice_details": details}


def _build_week_state(forecast: dict[str, Any], alert_kinds: Collection[str]) -> dict[str, Any]:
    days = [_flatten_day(day) for day in forecast.get("days", [])]
    state: dict[str, Any] = {"week_verdict": forecast["verdict"] if days else "cannot_tell", "days": days}
    for key, select in (("low", min), ("high", max)):
        state[f"week_{key}"] = select((day[key] for day in days if day[key] is not None), default=None)
    chances = {risk["kind"]: risk["chance"] for risk in forecast["risks"]} if days else {}
    for kind, notice_kind in NOTICE_KINDS.items():
        dates = (
            day["date"]
            for day in forecast.get("days", [])
            for risk in day["risks"]
            if risk["kind"] == kind and (risk["chance"] or 0) >= MIN_POSSIBLE_CHANCE
        )
        state[f"week_first_{kind}"] = next(dates, None)
        state[notice_kind] = True if notice_kind in alert_kinds else None if chances.get(kind) is None else False
    return state


def _flatten_day(day: dict[str, Any]) -> dict[str, Any]:
    """Return the values of a day's document under flat keys, with chances in %."""
    values = {"date": day["date"]}
    for name, decimals in (("low", 1), ("high", 1), ("heating", 2)):
        for key, suffix in (("value", ""), ("lower", "_lower"), ("upper", "_upper")):
            values[name + suffix] = day[name] and round(day[name][key], decimals)
    chances = {risk["kind"]: round(100 * risk["chance"]) for risk in day["risks"] if risk["chance"] is not None}
    return values | {f"{kind}_chance": chances.get(kind) for kind in RISK_KINDS}


def build_discovery_configs(
    house: House,
    installation_id: str,
    state_topic: str,
    availability_topic: str,
    device: DeviceSpec,
    words: Words,
) -> dict[str, dict[str, Any] | None]:
    """Return each entity's configuration by its topic below the discovery prefix, or None if the house lacks it."""
    device_id = f"cloche_{installation_id}_{house.id}"
    is_ascii_name = re.fullmatch(r"[ -~]*[A-Za-z0-9][ -~]*", house.name)
    slug = "_".join(re.findall("[a-z0-9]+", house.name.lower())) if is_ascii_name else f"house_{house.id}"
    configs: dict[str, dict[str, Any] | None] = {}

    def add_entity(component: str, key: str, name: str, is_present: bool = True, **extra_config: Any) -> None:
        expression = f"value_json.{key}"
        if component == "binary_sensor":
            expression = f"'None' if {expression} is none else 'ON' if {expression} else 'OFF'"
        config = {
            "name": name,
            "unique_id": f"{device_id}_{key}",
            "default_entity_id": f"{component}.cloche_{slug}_{key}",
            "state_topic": state_topic,
            "value_template": "{{ " + expression + " }}",
            "availability_topic": availability_topic,
            "device": {"identifiers": [device_id], "name": house.name, "manufacturer": "cloche"},
            "origin": {"name": "cloche"},
        }
        configs[f"{component}/{device_id}/{key}/config"] = config | extra_config if is_present else None

    def build_attribute_config(expression: str) -> dict[str, Any]:
        return {"json_attributes_topic": state_topic, "json_attributes_template": "{{ " + expression + " | tojson }}"}

    expiry_s = compute_max_forecast_age_s(device.step_s)
    for target, device_class in _DEVICE_CLASS_BY_TARGET.items():
        for statistic in _STATISTICS:
            add_entity(
                "sensor",
                f"{target}_{statistic}",
                words(f"dashboard.entity.{statistic}", name=words.get_label(target)),
                is_present=target in device.targets,
                device_class=device_class,
                unit_of_measurement=QUANTITIES[target].unit,
                expire_after=expiry_s,
            )
    for kind in RISK_KINDS:
        chance_name, alert_name = (
            words(f"dashboard.entity.{key}", name=words(f"risks.name.{kind}")) for key in ("chance", "alert")
        )
        add_entity("sensor", f"{kind}_chance", chance_name, unit_of_measurement="%", expire_after=expiry_s)
        add_entity("binary_sensor", f"{kind}_alert", alert_name, device_class="problem", expire_after=expiry_s)
    add_entity("binary_sensor", SILENT_KIND, words("dashboard.entity.silent"), device_class="problem")
    verdict_config = {"device_class": "enum", "options": list(get_args(Verdict.__value__)), "expire_after": expiry_s}
    add_entity("sensor", "verdict", words("mqtt.verdict"), True, **verdict_config)

    def add_week_entity(component: str, key: str, **extra_config: Any) -> None:
        add_entity(component, key, words(f"mqtt.{key}"), device.has_days, **{"expire_after": expiry_s} | extra_config)

    add_week_entity("sensor", "week_verdict", **verdict_config, **build_attribute_config("{'days': value_json.days}"))
    for key in ("week_low", "week_high"):
        add_week_entity("sensor", key, device_class="temperature", unit_of_measurement=QUANTITIES["air_temp"].unit)
    for kind, notice_kind in NOTICE_KINDS.items():
        add_week_entity("sensor", f"week_first_{kind}", device_class="date")
        add_week_entity("binary_sensor", notice_kind, device_class="problem")
    add_entity(
        "sensor",
        "advice",
        words("mqtt.advice"),
        is_present=device.has_advice,
        device_class="enum",
        options=[status.value for status in Status],
        expire_after=expiry_s,
        **build_attribute_config("value_json.advice_details"),
    )
    add_entity(
        "sensor",
        "cautions",
        words("mqtt.cautions"),
        value_template="{{ value_json.cautions | count }}",
        expire_after=expiry_s,
        **build_attribute_config("{'cautions': value_json.cautions}"),
    )
    add_entity(
        "binary_sensor",
        "unwatched",
        words("mqtt.unwatched"),
        device_class="problem",
        **build_attribute_config("value_json.watch"),
    )
    add_entity(
        "sensor",
        "issued",
        words("common.forecast"),
        device_class="timestamp",
        **build_attribute_config("{'hourly': value_json.hourly}"),
    )
    return configs


def _truncate_attribute(items: list[dict[str, Any]], max_bytes: int = MAX_ATTRIBUTE_BYTES) -> list[dict[str, Any]]:
    """Return the first of `items` that fit in `max_bytes`, even with spaces and escaped characters."""
    byte_count = 0
    for index, item in enumerate(items):
        byte_count += len(json.dumps(item)) + len(", ")
        if byte_count > max_bytes:
            return items[:index]
    return items
