"""The retry policy: exponential backoff."""

from dataclasses import dataclass

_MAX_DOUBLINGS = 64
"""Bounds the exponent, which would overflow a float after a long outage."""


@dataclass(frozen=True)
class ExponentialBackoff:
    """A delay that doubles with each consecutive failure, from `initial_delay_s` up to `max_delay_s`."""

    initial_delay_s: float
    max_delay_s: float

    def compute_delay_s(self, failure_count: int) -> float:
        """Return the seconds to wait after `failure_count` consecutive failures, which is at least 1."""
        return min(self.initial_delay_s * 2.0 ** min(failure_count - 1, _MAX_DOUBLINGS), self.max_delay_s)
