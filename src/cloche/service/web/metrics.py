"""Prometheus metrics."""

import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from cloche.service.errors import StorageError
from cloche.service.service import Service
from cloche.service.status import ForecastSummary, is_chance_undecided
from cloche.service.store.alerts import count_queued_alerts
from cloche.service.store.houses import list_houses
from cloche.service.store.latest import load_forecast_summary


def create_registry(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    for counter in (service.reading_counter, service.forecast_counter, service.training_counter):
        registry.register(counter)
    ProcessCollector(registry=registry)
    registry.register(_StateCollector(service))
    return registry


class _StateCollector(Collector):
    """Reads the service's current state at each scrape."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service, now = self._service, time.time()
        summaries: dict[str, ForecastSummary | None] = {}
        # A scrape must succeed during a storage fault, in order to report it.
        with suppress(StorageError), service.database.begin_read() as db:
            summaries = {house.name: load_forecast_summary(db, house.id) for house in list_houses(db)}
            queued_alert_count = count_queued_alerts(db)
            yield GaugeMetricFamily("cloche_houses", "Houses.", len(summaries))
            yield GaugeMetricFamily("cloche_alerts_waiting", "Alerts not yet delivered.", queued_alert_count)
        is_storage_failing = service.database.fault is not None
        weather_error_count = len(service.weather_fetcher.errors)
        yield GaugeMetricFamily("cloche_storage_failing", "1 during a storage fault.", is_storage_failing)
        yield GaugeMetricFamily("cloche_weather_failing", "Houses whose weather fetch failed.", weather_error_count)
        if (client := service.mqtt_client) is not None:
            yield GaugeMetricFamily("cloche_mqtt_connected", "1 if connected to the broker.", client.is_connected)
            yield CounterMetricFamily("cloche_mqtt_refused", "Messages that could not be used.", client.rejected_count)

        pending_jobs = GaugeMetricFamily("cloche_jobs_waiting", "Jobs due or running.", labels=["job"])
        failing_jobs = GaugeMetricFamily("cloche_jobs_failing", "Houses whose last job failed.", labels=["job"])
        for scheduler in service.schedulers:
            pending_jobs.add_metric([scheduler.name], scheduler.pending_count)
            failing_jobs.add_metric([scheduler.name], len(scheduler.errors))
        for queue in service.request_queues:
            pending_jobs.add_metric([queue.name], queue.pending_count)
        ages = GaugeMetricFamily("cloche_forecast_age_seconds", "Time since the forecast's start.", labels=["house"])
        chances = GaugeMetricFamily("cloche_risk_chance", "From 0 to 1, in a fresh forecast.", labels=["house", "kind"])
        for house_name, summary in summaries.items():
            if summary is not None:
                ages.add_metric([house_name], now - summary.start)
                for risk in [] if summary.is_stale(now) else summary.risk_documents:
                    # As in MQTT, a low chance without grounds is withheld: it would be read as an all-clear.
                    if not is_chance_undecided(risk):
                        chances.add_metric([house_name, risk["kind"]], risk["chance"])
        yield from (pending_jobs, failing_jobs, ages, chances)
