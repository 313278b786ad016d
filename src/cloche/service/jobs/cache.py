"""What a forecast worker keeps of each house between its jobs."""

import pickle
import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from cloche.durations import HOUR_S

MAX_IDLE_S = 4 * HOUR_S
"""Longer than the longest step. It releases the entries of houses that have stopped or been deleted."""


class _Entry[T](NamedTuple):
    value: T
    byte_count: int
    used_at: float


class BoundedCache[T]:
    """A cache that refuses new entries while it is full.

    Houses are forecast in turn, so evicting the least recently used one would always evict the next one that is needed.
    """

    def __init__(self) -> None:
        self.byte_count = 0
        self._entries = OrderedDict[Hashable, _Entry[T]]()

    def get_value(self, key: Hashable) -> T | None:
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self._entries[key] = entry._replace(used_at=time.monotonic())
        return entry.value

    def pop_value(self, key: Hashable) -> T | None:
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self.byte_count -= entry.byte_count
        return entry.value

    def store_value(self, key: Hashable, value: T, max_byte_count: int) -> None:
        """Keep `value` if all entries then take at most `max_byte_count`."""
        self.pop_value(key)
        now = time.monotonic()
        while self._entries and now - next(iter(self._entries.values())).used_at > MAX_IDLE_S:
            self.pop_value(next(iter(self._entries)))
        # Measuring a model takes half as long as decoding it, so that is skipped if not even an average entry fits.
        if self._entries and self.byte_count + self.byte_count / len(self._entries) > max_byte_count:
            return
        if self.byte_count + (byte_count := _count_bytes(value)) <= max_byte_count:
            self._entries[key] = _Entry(value, byte_count, now)
            self.byte_count += byte_count


def _count_bytes(value: object) -> int:
    """Return the size of `value` with all that it refers to. Contiguous arrays are counted without a copy."""
    buffers: list[pickle.PickleBuffer] = []
    data = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(data) + sum(memoryview(buffer).nbytes for buffer in buffers)
