"""A house's plan, in absolute times. Times are Unix seconds."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cloche.service.clock import SECOND_US, HouseClock

type PlanValues = dict[str, float | str]
"""A number, or a word such as `closed`, for each lever that is set. The others are run as on recent days."""


@dataclass(frozen=True)
class Plan:
    rows: list[tuple[int, PlanValues]]
    """Sorted by time. Each holds until the next, and the last one is empty."""
    changes: list[str]
    """The edits that `rows` were resolved from, if any."""

    @property
    def expires_at(self) -> int:
        return self.rows[-1][0]

    @property
    def lever_names(self) -> list[str]:
        return list(dict.fromkeys(name for _, values in self.rows for name in values))

    def to_frame(self, clock: HouseClock) -> pd.DataFrame:
        index = clock.to_index([time_s * SECOND_US for time_s, _ in self.rows])
        frame = pd.DataFrame([values for _, values in self.rows], index)
        return frame[~frame.index.duplicated(keep="last")].sort_index()  # A wall clock repeats an hour in autumn.

    def describe(self, clock: HouseClock) -> dict[str, Any]:
        """Return the API's keys `changes` and `expires`."""
        return {"changes": self.changes, "expires": clock.to_timestamp(self.expires_at).isoformat()}

    def to_document(self, clock: HouseClock, now: float) -> dict[str, Any]:
        times = clock.to_index([time_s * SECOND_US for time_s, _ in self.rows])
        rows = [{"time": time.isoformat(), **values} for time, (_, values) in zip(times, self.rows, strict=True)]
        return self.describe(clock) | {"expired": self.expires_at <= now, "rows": rows}
