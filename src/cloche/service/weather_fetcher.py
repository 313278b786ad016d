"""Scheduling the requests to the weather provider within its quota, and storing their results."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from cloche.durations import DAY_S, HOUR_S
from cloche.messages import Message
from cloche.retry import ExponentialBackoff
from cloche.service.config import WeatherConfig
from cloche.service.errors import StorageError
from cloche.service.store.database import Database
from cloche.service.store.houses import find_house_by_id, list_houses
from cloche.service.store.weather import get_last_issue_time, save_weather_forecast
from cloche.weather.forecast import WeatherForecast
from cloche.weather.location import Location
from cloche.weather.providers.client import count_forecast_days
from cloche.weather.providers.transport import WeatherError

BACKOFF = ExponentialBackoff(initial_delay_s=60, max_delay_s=HOUR_S)
FORECAST_DAYS = count_forecast_days(7 * DAY_S)
"""Enough for the longest horizon. Open-Meteo counts up to two weeks as one request."""
MAX_REQUESTS_PER_DAY = 8000
"""Of Open-Meteo's free 10,000. The rest is for retries and for history, which counts as several requests."""
POLL_INTERVAL_S = 60.0
REQUEST_INTERVAL_S = 1.0
"""This stays under the free tier's limit per minute, history included."""

_ALL_LOCATIONS = None
"""The backoff key for a failure that is not specific to one location."""

logger = logging.getLogger(__name__)


class _Failure(NamedTuple):
    message: Message
    consecutive_count: int
    retry_time: float
    """By `time.monotonic`."""


class WeatherFetcher:
    """Keeps the weather of every house with a location fresh. Houses within about a kilometre share a request."""

    def __init__(self, database: Database, config: WeatherConfig, on_new_weather: Callable[[int], None]) -> None:
        """`on_new_weather` is called with the id of each house whose weather has been stored."""
        self.errors: dict[int, Message] = {}
        """Why the last fetch failed, by house id."""
        self._database, self._client, self._on_new_weather = database, config.create_client(), on_new_weather
        self._reusable_forecasts: dict[Location, WeatherForecast] = {}
        """The last response for each location, if it has an expiry time that the provider's terms enforce."""
        self._failures: dict[Location | None, _Failure] = {}
        self._stop_event = threading.Event()
        self._wake_event = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run_loop, name="weather", daemon=True).start()

    def wake(self) -> None:
        self._wake_event.set()

    def stop(self) -> None:
        self._stop_event.set()
        self.wake()

    def fetch_due_locations(self) -> None:
        issue_times = defaultdict[Location, dict[int, float]](dict)
        with self._database.begin_read() as db:
            for house in list_houses(db):
                if location := house.settings.location:
                    issue_times[location][house.id] = get_last_issue_time(db, house.id, self._client.provider)
        for location in self._reusable_forecasts.keys() - issue_times.keys():
            del self._reusable_forecasts[location]
        refresh_interval_s = max(HOUR_S, len(issue_times) * DAY_S / MAX_REQUESTS_PER_DAY)
        for location, issue_time_by_house in issue_times.items():
            age_s = time.time() - min(issue_time_by_house.values())
            if age_s < refresh_interval_s:
                continue
            if failure := self._find_blocking_failure(location):
                self.errors |= dict.fromkeys(issue_time_by_house, failure.message)
                continue
            self._fetch_location(location, list(issue_time_by_house), math.ceil(age_s / DAY_S))
            if len(issue_times) > 1 and self._stop_event.wait(REQUEST_INTERVAL_S):
                return

    def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            self._wake_event.clear()
            try:
                self.fetch_due_locations()
            except Exception:
                if not self._stop_event.is_set():
                    logger.exception(Message("service.weather_loop_failed"))
            self._wake_event.wait(POLL_INTERVAL_S)

    def _find_blocking_failure(self, location: Location) -> _Failure | None:
        failures = (self._failures[key] for key in (location, _ALL_LOCATIONS) if key in self._failures)
        return next((failure for failure in failures if failure.retry_time > time.monotonic()), None)

    def _fetch_location(self, location: Location, house_ids: list[int], past_days: int) -> None:
        try:
            previous = self._reusable_forecasts.get(location)
            forecast = self._client.fetch_forecast(location, past_days, FORECAST_DAYS, previous)
            if forecast.expires_at is not None:
                self._reusable_forecasts[location] = forecast
            for house_id in house_ids:
                with self._database.begin_write() as db:
                    if (house := find_house_by_id(db, house_id)) and house.settings.location == location:
                        save_weather_forecast(db, house_id, forecast)
                self.errors.pop(house_id, None)
                self._on_new_weather(house_id)
        except (WeatherError, StorageError) as error:
            key = location if isinstance(error, WeatherError) and error.is_location_specific else _ALL_LOCATIONS
            failure_count = self._failures[key].consecutive_count + 1 if key in self._failures else 1
            retry_after_s = error.retry_after_s if isinstance(error, WeatherError) else 0
            delay_s = max(BACKOFF.compute_delay_s(failure_count), retry_after_s)
            self._failures[key] = _Failure(error.message, failure_count, time.monotonic() + delay_s)
            self.errors |= dict.fromkeys(house_ids, error.message)
            logger.warning(Message("service.weather_retry", cause=error.message, minutes=delay_s / 60))
        else:
            for key in (location, _ALL_LOCATIONS):
                self._failures.pop(key, None)
