"""Detecting the end of a backlog: messages that the broker queued, whose age is unknown."""

import threading
import time
from collections.abc import Callable

MIN_BACKLOG_DURATION_S = 2.0
"""Allows for a broker that loads its queue asynchronously."""


class BacklogDetector:
    """A broker sends its next queued message as soon as one is acknowledged. So its queue is empty once a request that
    follows the acknowledgements gets its response with no message in between.
    """

    def __init__(self, send_request: Callable[[], object]) -> None:
        """`send_request` sends any request to the broker. Its response must be passed to `handle_response`."""
        self._send_request = send_request
        self._lock = threading.Lock()
        self._min_end_time = 0.0
        self._is_awaiting_response = self._has_new_message = False

    def reset(self) -> None:
        """Forget the request of an earlier connection."""
        with self._lock:
            self._min_end_time, self._is_awaiting_response = 0.0, False

    def expect_backlog(self) -> None:
        with self._lock:
            self._min_end_time = time.monotonic() + MIN_BACKLOG_DURATION_S

    def register_message(self) -> bool:
        """Record that a message has arrived, and return whether it may belong to a backlog."""
        with self._lock:
            if not self._is_awaiting_response and time.monotonic() < self._min_end_time:
                self._is_awaiting_response = True
                self._send_request()
            self._has_new_message = True
            return self._is_awaiting_response

    def handle_response(self) -> None:
        with self._lock:
            self._is_awaiting_response, self._has_new_message = self._has_new_message, False
            if self._is_awaiting_response:
                self._send_request()
