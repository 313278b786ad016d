"""The scheduler that runs one kind of job for each house as it becomes due."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from cloche.errors import InputError
from cloche.messages import Message
from cloche.retry import ExponentialBackoff
from cloche.service.errors import ServiceError, convert_to_message
from cloche.service.houses import format_house_message
from cloche.service.jobs.worker import Worker

BACKOFF = ExponentialBackoff(initial_delay_s=2, max_delay_s=600)
MAX_POSTPONEMENT_S = 30.0
MIN_PERSISTENT_FAILURE_COUNT = 3
MAX_CANDIDATE_COUNT = 32
"""A worker takes one of its own houses, whose data it has cached, if one is among this many that are due first."""

logger = logging.getLogger(__name__)


class JobScheduler:
    """Calls `job(worker, house_id)`: one at a time for each house, and again with backoff after a failure.

    Times are those of `time.monotonic`.
    """

    def __init__(
        self,
        name: str,
        job: Callable[[Worker, int], None],
        workers: list[Worker],
        get_house_label: Callable[[int], str],
    ) -> None:
        self.name = name
        self.errors: dict[int, Message] = {}
        """Why the last job failed, by house id."""
        self._job, self._get_house_label = job, get_house_label
        self._workers = workers
        self._idle_workers = list(workers)  # A stack: while one worker is enough, the others are never started.
        self._first_workers: dict[int, Worker] = {}
        """The worker that ran each house's first job."""
        self._due_times: dict[int, float] = {}
        """In the order in which the jobs were scheduled, which is that in which due jobs run."""
        self._running_house_ids: set[int] = set()
        self._failure_counts = Counter[int]()
        self._retry_times: dict[int, float] = {}
        self._postponed_until: dict[int, float] = {}
        self.is_stopped = False
        self._condition = threading.Condition()
        self._threads = [threading.Thread(target=self._run_loop, name=name, daemon=True) for _ in workers]

    @property
    def pending_count(self) -> int:
        """The number of jobs that are scheduled or running."""
        return len(self._due_times) + len(self._running_house_ids)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        with self._condition:
            self.is_stopped = True
            self._condition.notify_all()
        for worker in self._workers:
            worker.close()
        for thread in self._threads:
            thread.join()

    def schedule_job(self, house_id: int, not_before: float = 0.0) -> None:
        """Schedule the job for a house. A job that is scheduled twice runs once, at the earlier time."""
        due_time = max(time.monotonic(), not_before)
        with self._condition:
            due_time = max(due_time, self._retry_times.get(house_id, 0.0))
            if due_time < self._due_times.get(house_id, math.inf):
                self._due_times[house_id] = due_time
                self._condition.notify_all()

    def postpone_job(self, house_id: int, delay_s: float) -> None:
        """Start no job for a house for `delay_s`. Repeated calls delay a job by at most `MAX_POSTPONEMENT_S`."""
        with self._condition:
            self._postponed_until[house_id] = time.monotonic() + delay_s

    def clear_failures(self, house_id: int) -> None:
        """Reset a house's error and backoff, because their cause may be gone."""
        with self._condition:
            for by_house in (self.errors, self._failure_counts, self._retry_times):
                by_house.pop(house_id, None)

    def get_persistent_error(self, house_id: int) -> Message | None:
        """Return why the house's job fails, once retries have shown that the cause is not transient."""
        return self.errors.get(house_id) if self._failure_counts[house_id] >= MIN_PERSISTENT_FAILURE_COUNT else None

    def is_pending(self, house_id: int) -> bool:
        return house_id in self._running_house_ids or house_id in self._due_times

    def _run_loop(self) -> None:
        while assignment := self._wait_for_due_job():
            house_id, worker = assignment
            try:
                self._job(worker, house_id)
                self.clear_failures(house_id)
            except Exception as error:
                self._schedule_retry(house_id, error)
            with self._condition:
                self._running_house_ids.remove(house_id)
                self._idle_workers.append(worker)
                self._condition.notify_all()

    def _wait_for_due_job(self) -> tuple[int, Worker] | None:
        """Claim the next due house and an idle worker. Return None once the scheduler is stopped."""
        with self._condition:
            while not self.is_stopped:
                now = time.monotonic()
                due_ids = (house_id for house_id, start_time in self._iterate_start_times() if start_time <= now)
                if candidate_ids := list(islice(due_ids, MAX_CANDIDATE_COUNT)):
                    return self._claim_job(candidate_ids)
                next_time = min((start_time for _, start_time in self._iterate_start_times()), default=None)
                self._condition.wait(None if next_time is None else next_time - now)
        return None

    def _claim_job(self, candidate_ids: list[int]) -> tuple[int, Worker]:
        """Claim the first house whose own worker is idle or which has none, or else the first house."""
        spare_worker = self._idle_workers[-1]
        pairs = ((house_id, self._first_workers.get(house_id, spare_worker)) for house_id in candidate_ids)
        idle_pairs = (pair for pair in pairs if pair[1] in self._idle_workers)
        house_id, worker = next(idle_pairs, (candidate_ids[0], spare_worker))
        self._first_workers.setdefault(house_id, worker)
        self._idle_workers.remove(worker)
        self._running_house_ids.add(house_id)
        del self._due_times[house_id]
        return house_id, worker

    def _iterate_start_times(self) -> Iterator[tuple[int, float]]:
        """Yield each house that has a scheduled job and no running one, with the time at which the job may start."""
        for house_id, due_time in self._due_times.items():
            if house_id not in self._running_house_ids:
                postponed_until = min(self._postponed_until.get(house_id, 0.0), due_time + MAX_POSTPONEMENT_S)
                yield house_id, max(due_time, postponed_until)

    def _schedule_retry(self, house_id: int, error: Exception) -> None:
        if self.is_stopped:
            return
        cause = convert_to_message(error)
        if str(self.errors.get(house_id)) != str(cause):
            house_label = self._get_house_label(house_id)
            message = Message("service.job_failed", house=house_label, job=self.name, cause=format_house_message(cause))
            logger.warning(message, exc_info=not isinstance(error, InputError | ServiceError))
        with self._condition:
            self.errors[house_id] = cause
            self._failure_counts[house_id] += 1
            retry_time = time.monotonic() + BACKOFF.compute_delay_s(self._failure_counts[house_id])
            self._due_times[house_id] = self._retry_times[house_id] = retry_time
