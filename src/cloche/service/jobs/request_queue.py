"""The queue for jobs whose result an HTTP request waits for."""

import threading
from collections.abc import Callable
from typing import Any

from cloche.messages import Message
from cloche.service.errors import BusyError
from cloche.service.jobs.worker import Worker

MAX_PENDING_COUNT = 8
"""Each pending request occupies one of the web server's threads, which posts of readings need too."""


class RequestQueue:
    """Runs jobs one at a time in a worker of its own, so that they delay neither readings nor forecast jobs."""

    def __init__(self, name: str, worker: Worker, busy_message: Message) -> None:
        self.name, self.worker = name, worker
        self.pending_count = 0
        """The number of jobs that are waiting or running."""
        self._busy_message = busy_message
        self._count_lock, self._worker_lock = threading.Lock(), threading.Lock()

    def run_job[T](self, job: Callable[..., T], *arguments: Any) -> T:
        """Return `job(*arguments)`. Raise `BusyError` if `MAX_PENDING_COUNT` jobs are pending."""
        with self._count_lock:
            if self.pending_count >= MAX_PENDING_COUNT:
                raise BusyError(self._busy_message)
            self.pending_count += 1
        try:
            with self._worker_lock:
                return self.worker.run_job(job, *arguments)
        finally:
            with self._count_lock:
                self.pending_count -= 1
