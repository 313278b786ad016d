"""Publishing each house's forecast, its advice, its state and its Home Assistant entities."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from cloche.messages import Message
from cloche.service.advice.document import load_advice_document
from cloche.service.advice.state import AdviceState, load_advice_state
from cloche.service.alerts.watch_state import WatchState, load_watch_state
from cloche.service.config import ServiceConfig
from cloche.service.errors import StorageError
from cloche.service.houses import House
from cloche.service.mqtt.client import MqttClient
from cloche.service.mqtt.home_assistant import DeviceSpec, build_advice_state, build_discovery_configs, build_state
from cloche.service.status import is_chance_undecided
from cloche.service.store.alerts import list_open_episodes
from cloche.service.store.database import Connection, Database
from cloche.service.store.houses import find_house_by_id, list_houses
from cloche.service.store.latest import load_forecast_json, load_forecast_summary, load_status

REPUBLISH_DELAY_S = 2.0
"""Home Assistant subscribes to a state only after it has read the discovery messages, so the state is sent again."""
REFRESH_INTERVAL_S = 30.0

logger = logging.getLogger(__name__)


class _Validity(NamedTuple):
    is_stale: bool
    unwatched_reason: str | None
    advice: AdviceState


def build_forecast_payload(document: dict[str, Any], watch: WatchState) -> dict[str, Any]:
    """Return the API's forecast `document` with its verdict first, and without any all-clear that lacks grounds.

    A subscriber cannot ask for the house's state, and typically compares only a chance with a threshold.
    """
    # Without temperature limits, the other risks are still assessed.
    has_grounds = watch.reason in (None, "no_limits") and not document["stale"]

    def mask_risk(risk: dict[str, Any]) -> dict[str, Any]:
        if is_chance_undecided(risk) or (risk.get("grade") == "unlikely" and not has_grounds):
            return risk | {"chance": None, "grade": "cannot_tell", "peaks": []}
        return risk

    def mask_period(period: dict[str, Any]) -> dict[str, Any]:
        masked = period | {"risks": [mask_risk(risk) for risk in period["risks"]]}
        if period.get("verdict") == "unlikely" and not (has_grounds and watch.is_watched):
            masked["verdict"] = "cannot_tell"
        return masked

    document = mask_period(document)
    if "days" in document:
        document |= {"days": list(map(mask_period, document["days"])), "first_day": mask_period(document["first_day"])}
    leading_values = {
        "verdict": document.get("verdict", "cannot_tell"),
        "cautions": document.get("cautions", []),
        "caution_details": document.get("caution_details", []),
        "watched": watch.is_watched,
    }
    return leading_values | document


def build_advice_payload(document: dict[str, Any]) -> dict[str, Any]:
    """Return the API's advice `document` without the rows of its two forecasts, which are most of its size."""
    return document | {
        side: {key: value for key, value in document[side].items() if key != "forecast"}
        for side in ("baseline", "advised")
        if side in document
    }


class MqttPublisher:
    def __init__(self, database: Database, config: ServiceConfig, client: MqttClient) -> None:
        self._database, self._config, self._client, self._words = database, config, client, config.words
        self._discovery_inputs: dict[int, DeviceSpec] = {}
        """The inputs of the last discovery messages, by house id."""
        self._published_validity: dict[int, _Validity] = {}
        self._stop_event = threading.Event()
        self._lock = threading.Lock()
        """Held from reading a house to publishing it, so that an older state never follows a newer one."""

    def start(self) -> None:
        threading.Thread(target=self._run_refresh_loop, name="mqtt-refresh", daemon=True).start()

    def stop(self) -> None:
        self._stop_event.set()

    def refresh_houses(self) -> None:
        """Republish each house that has become stale or unwatched, or whose advice has expired. No job does that."""
        changed_houses = []
        with suppress(StorageError), self._database.begin_read() as db:
            for house in list_houses(db):
                if self._load_validity(db, house) != self._published_validity.get(house.id):
                    changed_houses.append(house)
        self.publish_houses(changed_houses)

    def publish_all_houses(self) -> None:
        """Republish everything, from another thread."""
        self._discovery_inputs.clear()
        self._published_validity.clear()
        self._run_after_delay(0, self.refresh_houses)

    def publish_houses(self, houses: Iterable[House]) -> None:
        discovered_houses = []
        for house in houses:
            with suppress(StorageError), self._lock:  # The database records the fault.
                if self._client.is_connected and self._publish_house(house):
                    discovered_houses.append(house)
        if discovered_houses:
            self._run_after_delay(REPUBLISH_DELAY_S, lambda: self.publish_houses(discovered_houses))

    def clear_house(self, house: House) -> None:
        """Clear the retained messages of a deleted house."""
        self.clear_forecast(house)
        self._client.publish(self._client.build_topic(house.name, "advice"), "", retain=True)
        for topic in self._build_discovery_configs(
            house, DeviceSpec(step_s=0, targets=[], has_days=False, has_advice=False)
        ):
            self._client.publish(topic, "", retain=True)

    def clear_forecast(self, house: House) -> None:
        self._client.publish(self._client.build_topic(house.name, "forecast"), "", retain=True)
        self.publish_houses([house])

    def _publish_house(self, house: House) -> bool:
        """Return whether new discovery messages were published."""
        with self._database.begin_read() as db:
            if (current := find_house_by_id(db, house.id)) is None:
                return False
            house, now = current, time.time()
            status, summary = load_status(db, house.id), load_forecast_summary(db, house.id)
            forecast_json = load_forecast_json(db, house.id, now)
            alert_kinds = [episode.kind for episode in list_open_episodes(db, house.id)]
            watch = load_watch_state(db, house, self._config, now)
            advice_state = load_advice_state(db, house, watch, now)
            advice = load_advice_document(db, house, advice_state, self._config, now)
        if not house.field_names:
            return False
        step_s, has_advice = (summary or status).step_s, house.settings.advice is not None
        device = DeviceSpec(step_s, list(status.last_readings), bool(summary and summary.day_documents), has_advice)
        has_changed = self._discovery_inputs.get(house.id) != device
        if needs_discovery := self._client.config.home_assistant and has_changed:
            self._discovery_inputs[house.id] = device
            for topic, config in self._build_discovery_configs(house, device).items():
                if config is not None:
                    self._client.publish(topic, json.dumps(config, ensure_ascii=False), retain=True)
        forecast = build_forecast_payload(from_json(forecast_json), watch) if forecast_json else None
        if forecast is not None:
            payload = to_json(forecast).decode()
            self._client.publish(self._client.build_topic(house.name, "forecast"), payload, retain=True)
        # Once advice is off, the first message replaces any that the broker has retained.
        previous = self._published_validity.get(house.id)
        if has_advice or previous is None or previous.advice != advice_state:
            payload = to_json(build_advice_payload(advice)).decode() if has_advice else ""
            self._client.publish(self._client.build_topic(house.name, "advice"), payload, retain=True)
        state = build_state(forecast, step_s, alert_kinds, watch, self._words) | build_advice_state(advice, self._words)
        # Not retained: Home Assistant would treat a retained state as fresh, and never let it expire.
        self._client.publish(self._client.build_topic(house.name, "state"), json.dumps(state))
        self._published_validity[house.id] = _Validity(
            forecast is None or forecast["stale"], watch.reason, advice_state
        )
        return needs_discovery

    def _build_discovery_configs(self, house: House, device: DeviceSpec) -> dict[str, dict[str, Any] | None]:
        """Return the entities' configurations by full topic, or none if Home Assistant's discovery is disabled."""
        client = self._client
        if not client.config.home_assistant:
            return {}
        state_topic = client.build_topic(house.name, "state")
        configs = build_discovery_configs(
            house, self._database.installation_id, state_topic, client.status_topic, device, self._words
        )
        return {f"{client.config.discovery_prefix}/{topic}": config for topic, config in configs.items()}

    def _load_validity(self, db: Connection, house: House) -> _Validity:
        now, summary = time.time(), load_forecast_summary(db, house.id)
        watch = load_watch_state(db, house, self._config, now)
        return _Validity(
            summary is None or summary.is_stale(now), watch.reason, load_advice_state(db, house, watch, now)
        )

    def _run_refresh_loop(self) -> None:
        while not self._stop_event.wait(REFRESH_INTERVAL_S):
            try:
                self.refresh_houses()
            except Exception:
                logger.exception(Message("ingest.refresh_failed"))

    def _run_after_delay(self, delay_s: float, function: Callable[[], None]) -> None:
        timer = threading.Timer(delay_s, function)
        timer.daemon = True
        timer.start()
