"""Delivering alerts. They wait in the database until their channel has accepted them, so a restart loses none."""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Protocol

from cloche.durations import DAY_S
from cloche.messages import Message
from cloche.retry import ExponentialBackoff
from cloche.service.errors import StorageError
from cloche.service.notifications import Alert
from cloche.service.store.alerts import QueuedAlert, delete_queued_alert, list_queued_alerts
from cloche.service.store.database import Database

BACKOFF = ExponentialBackoff(initial_delay_s=2, max_delay_s=300)
MAX_ALERT_AGE_S = DAY_S
"""An older alert is dropped, unless its episode is still open."""
_STORAGE_RETRY_DELAY_S = 5
_STOP_TIMEOUT_S = 10

logger = logging.getLogger(__name__)


class AlertSender(Protocol):
    key: str
    """Identifies the destination in the outbox."""
    name: str

    def send(self, alert: Alert, /) -> bool:
        """Return whether the destination accepted `alert`."""


class AlertChannel:
    """Sends one destination's alerts from its own thread, so that an outage delays no other destination.

    Each alert has its own backoff, so one that is refused delays only the all-clear of its own episode.
    """

    def __init__(self, database: Database, sender: AlertSender) -> None:
        self.sender = sender
        self._database = database
        self._storage_alert: QueuedAlert | None = None
        self._failure_counts = Counter[int]()
        self._retry_times: dict[int, float] = {}
        """By alert id, in `time.monotonic`."""
        self._finished_ids: set[int] = set()
        """A storage fault can keep a sent alert in the outbox, and must not make it repeat."""
        self._stop_event = threading.Event()
        self._wake_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="alerts", daemon=True)

    @property
    def is_failing(self) -> bool:
        return bool(self._failure_counts)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Check the outbox for new alerts now."""
        self._wake_event.set()

    def retry_now(self) -> None:
        self._retry_times.clear()
        self.wake()

    def queue_storage_alert(self, alert: Alert) -> None:
        """Queue `alert` in memory, since the outbox needs a write. It replaces the previous one."""
        previous_id = self._storage_alert.id if self._storage_alert else 0
        self._storage_alert = QueuedAlert(previous_id - 1, time.time(), alert, is_episode_open=True)
        self.wake()

    def stop(self) -> None:
        self._stop_event.set()
        self.wake()
        self._thread.join(_STOP_TIMEOUT_S)

    def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            self._wake_event.clear()
            self._wake_event.wait(self.send_due_alerts())

    def send_due_alerts(self) -> float | None:
        """Try each alert that is due once, and return the seconds until the next try, if any alert still waits."""
        queue, delays_s = [self._storage_alert] if self._storage_alert else [], list[float]()
        try:
            with self._database.begin_read() as db:
                queue += list_queued_alerts(db, self.sender.key)
        except StorageError:
            delays_s.append(_STORAGE_RETRY_DELAY_S)
        else:
            queued_ids = {queued.id for queued in queue}
            self._finished_ids &= queued_ids
            self._failure_counts = Counter({key: n for key, n in self._failure_counts.items() if key in queued_ids})
            self._retry_times = {key: value for key, value in self._retry_times.copy().items() if key in queued_ids}

        first_by_subject: dict[tuple[str, str], QueuedAlert] = {}
        for queued in queue:
            if queued.id in self._finished_ids:
                self._finish_alert(queued)
            elif not queued.is_episode_open and time.time() - queued.created_at > MAX_ALERT_AGE_S:
                logger.warning(Message("service.alert_dropped", channel=self.sender.name))
                self._finish_alert(queued)
            else:
                first_by_subject.setdefault((queued.alert.house_name, queued.alert.kind), queued)
        for queued in sorted(first_by_subject.values(), key=self._get_priority):
            delay_s = self._retry_times.get(queued.id, 0) - time.monotonic()
            if delay_s <= 0:
                self._try_alert(queued)
            delays_s.append(max(delay_s, 0))
            if self._wake_event.is_set() and delay_s <= 0:
                break  # A more urgent alert may have been queued.
        return min(delays_s, default=None)

    def _get_priority(self, queued: QueuedAlert) -> tuple[int, bool, int]:
        """Sort untried alerts first, and among those the measured ones."""
        return self._failure_counts[queued.id], not queued.alert.severity, queued.id

    def _try_alert(self, queued: QueuedAlert) -> None:
        name = self.sender.name
        try:
            is_accepted = self.sender.send(queued.alert)
        except Exception as error:
            logger.warning(Message("service.alert_sender_raised", channel=name, error_type=type(error).__name__))
            is_accepted = False
        if is_accepted:
            self._finish_alert(queued)
            self._retry_times.clear()  # The destination's outage is over.
            return
        if not self.is_failing and not self._stop_event.is_set():
            logger.warning(Message("service.alert_not_sent", channel=name))
        self._failure_counts[queued.id] += 1
        self._retry_times[queued.id] = time.monotonic() + BACKOFF.compute_delay_s(self._failure_counts[queued.id])

    def _finish_alert(self, queued: QueuedAlert) -> None:
        self._finished_ids.add(queued.id)
        self._failure_counts.pop(queued.id, None)
        if queued.id > 0:
            with suppress(StorageError), self._database.begin_write() as db:
                delete_queued_alert(db, queued.id)
