"""The providers' responses on disk, so that repeated commands make no repeated requests."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.files import get_cache_directory, write_atomically
from cloche.messages import Message
from cloche.weather.forecast import WeatherForecast
from cloche.weather.providers.client import WeatherClient
from cloche.weather.providers.transport import WeatherError

MAX_FILE_AGE_S = 30 * DAY_S


@dataclass(frozen=True)
class ResponseCache:
    """The entries of one client. An entry that cannot be read or written is a cache miss."""

    client: WeatherClient

    def get_or_fetch(
        self, key: object, max_age_s: float, fetch: Callable[[WeatherForecast | None], WeatherForecast]
    ) -> WeatherForecast:
        """Return the entry for `key` until its own expiry or `max_age_s`. Otherwise call `fetch` with the old entry."""
        path, previous = self._get_path(key), None
        with suppress(OSError, ValueError, TypeError):
            entry = WeatherForecast(**json.loads(path.read_bytes()))
            if entry.issued_at <= time.time() < (entry.expires_at or entry.issued_at + max_age_s):
                return entry
            previous = entry
        self._check_retry_time()
        try:
            forecast = fetch(previous)
        except WeatherError as error:
            if error.retry_after_s:
                failure = {"retry_at": time.time() + error.retry_after_s, "message": error.message.to_document()}
                _write_entry(self._get_path("failure"), failure)
            raise
        _write_entry(path, asdict(forecast))
        return forecast

    def _check_retry_time(self) -> None:
        """Raise if an earlier response's Retry-After has not elapsed."""
        try:
            failure = json.loads(self._get_path("failure").read_bytes())
            delay_s, cause = failure["retry_at"] - time.time(), Message.from_document(failure["message"])
        except OSError, ValueError, TypeError, LookupError:
            return
        if 0 < delay_s <= DAY_S:
            message = Message("providers.retry_later", cause=cause, delay=timedelta(seconds=delay_s))
            raise WeatherError(message, retry_after_s=delay_s)

    def _get_path(self, key: object) -> Path:
        identity = repr((self.client.provider, self.client.url, self.client.is_non_commercial, key))
        return get_cache_directory() / "weather" / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json"


def _write_entry(path: Path, document: object) -> None:
    """Write `document`, and delete the entries that are older than `MAX_FILE_AGE_S`."""
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(path, json.dumps(document).encode())
        for other_path in path.parent.glob("*.json"):
            if time.time() - other_path.stat().st_mtime > MAX_FILE_AGE_S:
                other_path.unlink()
