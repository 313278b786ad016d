"""The monitor that checks a house as its readings arrive and after each forecast, and all houses periodically."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from cloche.durations import HOUR_S
from cloche.errors import InputError
from cloche.messages import Message
from cloche.service.alerts.conditions import UNWATCHED_KIND, Condition, ConditionEvaluator
from cloche.service.alerts.delivery import AlertChannel, AlertSender
from cloche.service.alerts.episodes import close_unmonitored_episodes, format_episode_kind, update_episodes
from cloche.service.alerts.watch_state import load_measurements
from cloche.service.config import ServiceConfig
from cloche.service.errors import StorageError, convert_to_message
from cloche.service.houses import House, format_house_message
from cloche.service.notifications import Alert, AlertState, Notification, create_apprise_senders
from cloche.service.readings import Reading
from cloche.service.sensors import Sensor, update_sensors
from cloche.service.status import compute_silence_timeout_s
from cloche.service.store.alerts import enqueue_alert, register_channels
from cloche.service.store.database import Connection, Database, SqliteError
from cloche.service.store.houses import find_house_by_id, list_houses
from cloche.service.store.latest import load_forecast_summary, load_status
from cloche.service.store.sensors import list_sensors, save_sensors

CHECK_INTERVAL_S = 60.0
STORAGE_KIND = "storage"
SERVICE_NAME = "cloche"
"""Stands in for a house's name in an alert about the whole service."""
STORAGE_CLEAR_DELAY_S = 600
"""A nearly full disk accepts some writes, so storage must work for this long before the all-clear."""
STORAGE_REMINDER_INTERVAL_S = 8 * HOUR_S

logger = logging.getLogger(__name__)


class AlertMonitor:
    def __init__(
        self,
        database: Database,
        config: ServiceConfig,
        mqtt_sender: AlertSender | None,
        on_alert: Callable[[House], None],
        get_job_problem: Callable[[int], Message | None],
    ) -> None:
        """
        Args:
            on_alert: Called with each house for which the periodic check has queued an alert.
            get_job_problem: Returns why the jobs of the house with this id keep failing.
        """
        self._database, self._config = database, config
        self._on_alert, self._get_job_problem = on_alert, get_job_problem
        unique_urls = dict.fromkeys(url.get_secret_value() for url in config.alerts.urls)
        self._apprise_senders = [sender for url in unique_urls for sender in create_apprise_senders(url)]
        senders: list[AlertSender] = [*self._apprise_senders, *([mqtt_sender] if mqtt_sender else [])]
        self.channels = [AlertChannel(database, sender) for sender in senders]
        self._channel_keys = [sender.key for sender in senders]
        self._are_channels_registered = False
        self._storage_alerted_at: float | None = None
        """When the last alert of the current storage fault was raised."""
        self._storage_failed_at = 0.0
        self._started_at = time.time()
        self._stop_event, self._wake_event = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="alert-monitor", daemon=True)
        database.on_fault = self._wake_event.set

    def start(self) -> None:
        with suppress(StorageError):
            self._register_channels()
        for channel in self.channels:
            channel.start()
        self._thread.start()

    def stop(self) -> None:
        self._stop_event.set()
        self._wake_event.set()
        self._thread.join()
        for channel in self.channels:
            channel.stop()

    def check_readings(self, db: Connection, house: House, readings: Iterable[tuple[Reading, str]]) -> bool:
        """Apply live `readings` and their sender ids in the transaction that stores them, and check the house."""
        now, clock = time.time(), house.get_clock(self._config)
        timeout_s = compute_silence_timeout_s(self._config, load_status(db, house.id).step_s)
        update = update_sensors(list_sensors(db, house.id), readings, house.settings, clock, timeout_s, now)
        save_sensors(db, house.id, update.sensors)
        return self.check_house(db, house, now, update.superseded)

    def check_house(
        self, db: Connection, house: House, now: float | None = None, superseded: Sequence[Sensor] = ()
    ) -> bool:
        """Queue the house's new alerts, and return whether there were any. Call `deliver_alerts` after the commit."""
        now = now or time.time()
        try:
            conditions = self._evaluate_conditions(db, house, now, superseded)
        except SqliteError:
            raise
        except Exception as error:
            conditions = [self._describe_failed_check(error)]
        else:
            close_unmonitored_episodes(db, house.id, {condition.kind for condition in conditions}, now)
        alerts = update_episodes(db, house, conditions, self._config, now)
        for alert in alerts:
            logger.info("%s. %s", alert.title, alert.message)
            enqueue_alert(db, self._channel_keys, alert)
        return bool(alerts)

    def check_all_houses(self, now: float | None = None) -> None:
        self._check_storage(now or time.time())
        house_ids = []
        with suppress(StorageError), self._database.begin_read() as db:
            house_ids = [house.id for house in list_houses(db)]
        with suppress(StorageError):
            self._register_channels()
        for house_id in house_ids:
            try:
                self._check_stored_house(house_id, now)
            except StorageError:
                continue  # `_check_storage` reports it.
            except Exception:
                logger.exception(Message("service.alert_check_failed"))

    def deliver_alerts(self) -> None:
        for channel in self.channels:
            channel.wake()

    def retry_delivery(self) -> None:
        """Try every waiting alert now, even during its backoff."""
        for channel in self.channels:
            channel.retry_now()

    def send_test_notifications(self) -> list[tuple[str, bool]]:
        """Send a test to each Apprise target, bypassing the outbox. Return each one's name, and whether it accepted.

        MQTT is omitted, because automations act on its alerts.
        """
        notification = Notification("clear", SERVICE_NAME, self._config.words("alerts.test"))
        return [(sender.name, sender.send(notification)) for sender in self._apprise_senders]

    def _register_channels(self) -> None:
        if not self._are_channels_registered:
            with self._database.begin_write() as db:
                register_channels(db, self._channel_keys)
            self._are_channels_registered = True
            self.deliver_alerts()

    def _check_stored_house(self, house_id: int, now: float | None) -> None:
        with self._database.begin_write() as db:
            house = find_house_by_id(db, house_id)
            has_alerts = house is not None and self.check_house(db, house, now)
        if house is not None and has_alerts:
            self.deliver_alerts()
            self._on_alert(house)

    def _evaluate_conditions(
        self, db: Connection, house: House, now: float, superseded: Sequence[Sensor]
    ) -> list[Condition]:
        if not house.settings.alerts:
            return []
        status, summary = load_status(db, house.id), load_forecast_summary(db, house.id)
        measurements = load_measurements(db, house, status, self._config, now)
        job_problem = self._get_job_problem(house.id)
        evaluator = ConditionEvaluator(
            measurements, status, summary, job_problem, self._config, self._started_at, superseded
        )
        return list(evaluator.evaluate_conditions())

    def _describe_failed_check(self, error: Exception) -> Condition:
        """Turn an error in a house's check into an alert, so that it neither loses readings nor passes unnoticed."""

        def format_message() -> str:
            if not isinstance(error, InputError):
                logger.error(Message("service.alert_check_failed"), exc_info=error)
            message = Message("alerts.not_watched", cause=convert_to_message(error))
            return format_house_message(message, self._config.words.lang)

        return Condition(UNWATCHED_KIND, is_triggered=True, format_message=format_message)

    def _check_storage(self, now: float) -> None:
        words, alerted_at = self._config.words, self._storage_alerted_at
        if (fault := self._database.fault) is not None:
            self._storage_failed_at = now
            if alerted_at is None or now - alerted_at >= STORAGE_REMINDER_INTERVAL_S:
                self._storage_alerted_at = now
                message = words.join_sentences([words("alerts.storage_failed"), words.format_message(fault)])
                self._queue_storage_alert("alert", message, now)
        elif alerted_at is not None and now - self._storage_failed_at >= STORAGE_CLEAR_DELAY_S:
            self._storage_alerted_at = None
            self._queue_storage_alert("clear", words("alerts.storage_recovered"), now)

    def _queue_storage_alert(self, state: AlertState, message: str, now: float) -> None:
        words = self._config.words
        title = words(f"alerts.title.{state}", house=SERVICE_NAME, name=format_episode_kind(STORAGE_KIND, words))
        time_text = datetime.fromtimestamp(int(now), UTC).isoformat()
        alert = Alert(state, title, message, None, SERVICE_NAME, STORAGE_KIND, time_text)
        logger.warning("%s. %s", title, message)
        for channel in self.channels:
            channel.queue_storage_alert(alert)

    def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            self._wake_event.wait(CHECK_INTERVAL_S)
            self._wake_event.clear()
            try:
                if not self._stop_event.is_set():
                    self.check_all_houses()
            except Exception:
                logger.exception(Message("service.alert_check_failed"))
