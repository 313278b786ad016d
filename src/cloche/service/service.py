"""The running service: the API shared by HTTP and MQTT, and the background work that each call triggers."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import prometheus_client

from cloche.durations import HOUR_S
from cloche.errors import InputError
from cloche.messages import Message
from cloche.service.advice.state import Withholding, check_advice_inputs
from cloche.service.alerts.monitor import AlertMonitor
from cloche.service.alerts.watch_state import load_watch_state
from cloche.service.clock import SECOND_US
from cloche.service.config import ServiceConfig
from cloche.service.errors import JobError, StorageError, convert_to_message
from cloche.service.houses import House
from cloche.service.ingest.payloads import parse_records
from cloche.service.ingest.repeated_hour import mark_second_passes
from cloche.service.ingest.senders import separate_senders
from cloche.service.jobs.advice import compute_advice
from cloche.service.jobs.forecasting import HouseUpdate, compute_house_update
from cloche.service.jobs.request_queue import MAX_PENDING_COUNT, RequestQueue
from cloche.service.jobs.scheduler import JobScheduler
from cloche.service.jobs.training import train_house_model
from cloche.service.jobs.worker import SingleUseWorker, Worker
from cloche.service.mqtt.client import MqttClient
from cloche.service.mqtt.publisher import MqttPublisher
from cloche.service.readings import ReadingBatch
from cloche.service.status import DEFAULT_STEP_S, AdviceRun, ForecastSummary
from cloche.service.store import forecasts, houses, latest, models, readings, sensors, weather
from cloche.service.store.database import Connection, Database
from cloche.service.weather_fetcher import WeatherFetcher
from cloche.weather.forecast import WeatherForecast

REFRESH_CPU_FRACTION = 0.1
"""The fraction of a core that may be spent on forecasting again within a step, as more of its readings arrive."""
BACKFILL_DEBOUNCE_S = 1.0
"""A sender that has paused for this long is assumed to have finished sending history."""
MIN_ADVICE_INTERVAL_S = 300.0
"""Advice that is still current is not computed again sooner, however often its house is forecast."""

logger = logging.getLogger(__name__)


@dataclass
class _RefreshState:
    """Limits how often a house is forecast again within one step."""

    step_s: int = DEFAULT_STEP_S
    last_step_index: int | None = None
    """The step, counted from 1970, in which the last batch ended."""
    next_refresh_time: float = 0.0
    """By `time.monotonic`."""


class Service:
    def __init__(self, data_directory: Path, config: ServiceConfig) -> None:
        self.config = config
        self.database = database = Database(data_directory)
        worker_count = config.worker_count
        forecast_workers = [Worker(niceness=2, timeout_s=300) for _ in range(worker_count)]
        # Training slows forecasts even at the lowest priority, so it leaves them a core.
        training_workers = [Worker(niceness=19, timeout_s=4 * HOUR_S) for _ in range(max(1, worker_count - 1))]
        get_label = partial(houses.get_house_label, database)
        self.forecast_scheduler = JobScheduler("forecast", self.run_forecast_job, forecast_workers, get_label)
        self.training_scheduler = JobScheduler("training", self.run_training_job, training_workers, get_label)
        # A search can take seconds, so all houses share one process for it, at the lowest priority.
        advice_workers = [Worker(niceness=19, timeout_s=600)]
        self.advice_scheduler = JobScheduler("advice", self.run_advice_job, advice_workers, get_label)
        self.schedulers = self.forecast_scheduler, self.training_scheduler, self.advice_scheduler
        what_if_busy = Message("service.what_if_busy", max_count=MAX_PENDING_COUNT)
        self.what_if_queue = RequestQueue("what_if", Worker(niceness=5, timeout_s=60), what_if_busy)
        # One upload is read at a time, in a process that then exits, which bounds the service's memory.
        self._upload_worker = SingleUseWorker(niceness=5, timeout_s=600)
        upload_busy = Message("service.upload_busy", max_count=MAX_PENDING_COUNT)
        self.upload_queue = RequestQueue("upload", self._upload_worker, upload_busy)
        self.request_queues = self.what_if_queue, self.upload_queue
        self.weather_fetcher = WeatherFetcher(database, config.weather, self.forecast_scheduler.schedule_job)
        self.mqtt_client: MqttClient | None = None
        self._publisher: MqttPublisher | None = None
        if config.mqtt is not None:
            self.mqtt_client = MqttClient(config.mqtt, database.installation_id, self.ingest_records, self._republish)
            self._publisher = MqttPublisher(database, config, self.mqtt_client)
        self.alert_monitor = AlertMonitor(
            database, config, self.mqtt_client, self._publish_house, self._get_job_problem
        )

        create_counter = partial(prometheus_client.Counter, registry=None)
        self.reading_counter = create_counter("cloche_readings", "Readings acknowledged.")
        self.forecast_counter = create_counter("cloche_forecasts", "Forecasts issued.")
        self.training_counter = create_counter("cloche_trainings", "Trainings finished.", ["outcome"])

        self._refresh_states: dict[int, _RefreshState] = {}
        self._deletion_counts = Counter[int]()
        """How often each house's readings have been deleted. A job's result is discarded if this changes meanwhile."""

    def start(self) -> None:
        with self.database.begin_read() as db:
            for house in houses.list_houses(db):
                self.forecast_scheduler.schedule_job(house.id)
        for component in (self._upload_worker, *self.schedulers, self.weather_fetcher, self.alert_monitor):
            component.start()
        if self.mqtt_client is not None:
            self.mqtt_client.start()
        if self._publisher is not None:
            self._publisher.start()

    def stop(self) -> None:
        for queue in self.request_queues:
            queue.worker.close()
        for component in (self.weather_fetcher, *self.schedulers, self.alert_monitor):
            component.stop()
        if self._publisher is not None:
            self._publisher.stop()
        if self.mqtt_client is not None:
            self.mqtt_client.stop()
        self.database.close()

    def ingest_records(self, house_name: str, records: Any) -> tuple[ReadingBatch, int]:
        """Store live records and compare them with the house's limits, creating the house if it is new.

        Return, once they are on disk, the batch and the number of readings that it added or changed.
        """
        with self.database.begin_read() as db:
            existing = houses.find_house_by_name(db, house_name)
        batch = parse_records(records, existing.settings.columns if existing else {})
        with self.database.begin_write() as db:
            house = houses.get_or_create_house(db, house_name)
            separate_senders(db, house, house.get_zone_name(self.config), batch)
            # Marking second passes can reorder the readings.
            sender_ids = {
                (reading.time_us, reading.fields_json): sender_id
                for reading, sender_id in zip(batch.readings, batch.sender_ids, strict=True)
            }
            batch.readings = mark_second_passes(db, house.id, house.get_zone_name(self.config), batch.readings)
            has_alerts = False
            if changed_count := readings.save_readings(db, house.id, batch):
                houses.save_last_received_time(db, house.id, time.time())
                pairs = [(item, sender_ids.get((item.time_us, item.fields_json), "")) for item in batch.readings]
                has_alerts = self.alert_monitor.check_readings(db, house, pairs)
        if has_alerts:
            self.alert_monitor.deliver_alerts()
            with suppress(StorageError):  # The readings are stored, so the sender must not get an error.
                self._publish_house(house)
        self.reading_counter.inc(len(batch.readings))
        if changed_count:
            self._schedule_after_readings(house.id, [reading.time_us // SECOND_US for reading in batch.readings])
        return batch, changed_count

    def save_posted_weather(self, house: House, forecast: WeatherForecast) -> None:
        with self.database.begin_write() as db:
            if houses.find_house_by_id(db, house.id):
                weather.save_weather_forecast(db, house.id, forecast)
        self.forecast_scheduler.schedule_job(house.id)

    def run_what_if_job[T](self, job: Callable[..., T], house: House, *arguments: Any) -> T:
        """Return the result of one of the jobs in `jobs.what_if`."""
        with self.database.record_faults():
            return self.what_if_queue.run_job(job, self.database.path, self.config, house, *arguments)

    def delete_house(self, house: House) -> None:
        with self.database.begin_write() as db:
            houses.delete_house(db, house.id)
        self._refresh_states.pop(house.id, None)
        if self._publisher is not None:
            self._publisher.clear_house(house)

    def run_forecast_job(self, worker: Worker, house_id: int) -> None:
        """Forecast for one house, store and publish the result, and schedule training and advice if they are due."""
        deletion_count = self._deletion_counts[house_id]
        with self.database.begin_read() as db:
            house = houses.find_house_by_id(db, house_id)
        if house is None:
            return
        job_settings = house.settings
        with self.database.record_faults():
            update = worker.run_job(compute_house_update, self.database.path, self.config, house)
        with self.database.begin_write() as db:
            house = houses.find_house_by_id(db, house_id)
            if house is None or house.settings != job_settings or deletion_count != self._deletion_counts[house_id]:
                return
            _save_house_update(db, house_id, update)
            has_alerts = self.alert_monitor.check_house(db, house)
        if has_alerts:
            self.alert_monitor.deliver_alerts()
        self._publish_house(house)
        self.forecast_counter.inc(update.forecast is not None)

        state = self._refresh_states.setdefault(house_id, _RefreshState())
        state.step_s = update.status.step_s
        all_houses_cpu_time_s = update.cpu_time_s * len(self._refresh_states)
        state.next_refresh_time = time.monotonic() + min(all_houses_cpu_time_s / REFRESH_CPU_FRACTION, state.step_s / 4)
        if update.status.requested_spec is not None:
            self.training_scheduler.schedule_job(house_id)
        else:
            self.training_scheduler.clear_failures(house_id)
        if update.forecast is not None and house.settings.advice is not None:
            self._schedule_advice(house_id, update.forecast.summary)

    def run_advice_job(self, worker: Worker, house_id: int) -> None:
        """Compute, store and publish advice for the house's latest forecast. A failure replaces earlier advice too."""
        deletion_count, now = self._deletion_counts[house_id], time.time()
        with self.database.begin_read() as db:
            if (house := houses.find_house_by_id(db, house_id)) is None:
                return
            forecast = check_advice_inputs(db, house, load_watch_state(db, house, self.config, now), now)
            plan = houses.load_plan(db, house_id)
        if isinstance(forecast, Withholding):
            return

        def store_advice(advice: latest.StoredAdvice) -> None:
            with self.database.begin_write() as db:
                current = houses.find_house_by_id(db, house_id)
                inputs = current and current.settings, houses.load_plan(db, house_id), self._deletion_counts[house_id]
                if inputs != (house.settings, plan, deletion_count):
                    return
                latest.save_advice(db, house_id, advice)
            self._publish_house(house)

        try:
            with self.database.record_faults():
                advice = worker.run_job(compute_advice, self.database.path, self.config, house, forecast, plan)
        except (InputError, JobError) as error:
            if not self.advice_scheduler.is_stopped:
                store_advice(latest.StoredAdvice(AdviceRun.from_forecast(forecast, now, convert_to_message(error))))
            if isinstance(error, JobError):  # An `InputError` would only recur until the next forecast.
                raise
        else:
            store_advice(advice)

    def run_training_job(self, worker: Worker, house_id: int) -> None:
        """Train the model that the house's status requests, store it, and schedule a forecast."""
        deletion_count = self._deletion_counts[house_id]
        with self.database.begin_read() as db:
            house, spec = houses.find_house_by_id(db, house_id), latest.load_status(db, house_id).requested_spec
        if house is None or spec is None:
            return
        with self.database.record_faults():
            result = worker.run_job(train_house_model, self.database.path, self.config, house, spec)
        if result is None:
            return
        with self.database.begin_write() as db:
            if houses.find_house_by_id(db, house_id) is None or deletion_count != self._deletion_counts[house_id]:
                return
            models.save_training(db, house_id, result)
        self.training_counter.labels(result.outcome).inc()
        if result.outcome == "first":
            logger.info(Message("service.first_model", house=house.name))
        self.forecast_scheduler.schedule_job(house_id)

    def _schedule_advice(self, house_id: int, forecast: ForecastSummary) -> None:
        """Schedule advice for a new `forecast`: at once, unless the stored advice is recent and still applies."""
        with self.database.begin_read() as db:
            run, now = latest.load_advice_run(db, house_id), time.time()
        is_current = run is not None and not run.is_outdated(forecast, now + MIN_ADVICE_INTERVAL_S)
        delay_s = min(run.issued_at - now, 0) + MIN_ADVICE_INTERVAL_S if run and is_current else 0
        self.advice_scheduler.schedule_job(house_id, not_before=time.monotonic() + delay_s)

    def _schedule_after_readings(self, house_id: int, times_s: list[int]) -> None:
        """Schedule a forecast for live readings at `times_s`: at once if they begin a new step."""
        state = self._refresh_states.setdefault(house_id, _RefreshState())
        step_index = -(max(times_s) // -state.step_s)  # Rounded up.
        is_new_step = step_index != state.last_step_index
        # During a backfill, each model and forecast would be outdated before it was finished.
        if is_new_step:
            self.training_scheduler.postpone_job(house_id, BACKFILL_DEBOUNCE_S)
        if max(times_s) - min(times_s) > state.step_s:
            self.forecast_scheduler.postpone_job(house_id, BACKFILL_DEBOUNCE_S)
        self.forecast_scheduler.schedule_job(house_id, not_before=0 if is_new_step else state.next_refresh_time)
        state.last_step_index = step_index

    def reschedule_house(self, house_id: int) -> None:
        """Schedule a forecast without any backoff, after a change that may have removed the cause of a failure."""
        for scheduler in self.schedulers:
            scheduler.clear_failures(house_id)
        self.forecast_scheduler.schedule_job(house_id)

    def invalidate_forecast(self, db: Connection, house_id: int) -> None:
        """Drop the latest forecast and advice, and the result of any running job, after a deletion of readings."""
        latest.delete_latest_forecast(db, house_id)
        latest.delete_advice(db, house_id)
        sensors.delete_sensors_without_readings(db, house_id)
        self._deletion_counts[house_id] += 1

    def unpublish_forecast(self, house: House) -> None:
        if self._publisher is not None:
            self._publisher.clear_forecast(house)

    def _get_job_problem(self, house_id: int) -> Message | None:
        schedulers = self.forecast_scheduler, self.training_scheduler
        return next(filter(None, (scheduler.get_persistent_error(house_id) for scheduler in schedulers)), None)

    def _publish_house(self, house: House) -> None:
        if self._publisher is not None:
            self._publisher.publish_houses([house])

    def _republish(self) -> None:
        if self._publisher is not None:
            self._publisher.publish_all_houses()
        self.alert_monitor.retry_delivery()


def _save_house_update(db: Connection, house_id: int, update: HouseUpdate) -> None:
    """Store `update`. If it has no forecast, the previous one stays, and in time becomes stale."""
    latest.save_status(db, house_id, update.status)
    forecasts.save_scores(db, house_id, update.scores)
    if (issued := update.forecast) is not None:
        latest.save_latest_forecast(db, house_id, issued.summary, issued.document_json)
        forecasts.save_forecast(
            db, house_id, issued.stored, overwrite=not issued.is_late, is_scorable=not issued.used_later_weather
        )
