"""The table `forecasts`, with every issued forecast until it is thinned, and `scores`, with their error sums."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.arrays import FloatArray
from cloche.durations import DAY_S, HOUR_S, WEEK
from cloche.models.scoring import ErrorSums
from cloche.service.clock import SECOND_US, HouseClock, TimeRange
from cloche.service.store.database import Connection
from cloche.service.store.readings import build_range_condition

BAND_SUFFIXES = ("", "_lower", "_upper")
"""The suffixes of a target's columns: the forecast and the bounds of its interval."""
SCORING_TIMEOUT_S = 3 * DAY_S
"""How long the scoring of a forecast waits for late readings."""

_THINNING_INTERVAL_BY_AGE_S = frozendict({2 * DAY_S: HOUR_S, 14 * DAY_S: DAY_S})
"""Beyond each age, one forecast is kept per interval."""
_SCORED, _EXCLUDED = 1, 2
"""The values of the column `scored` besides those of `ScoringStage`."""
_COLUMNS = "start, wall_clock, issued, step, model, used_weather, targets, bands"
_BAND_DTYPE = "<f4"
_FIRST_DAY_BYTES_SQL = (
    f"({DAY_S} + step - 1) / step * (SELECT count(*) FROM json_each(targets)) "
    f"* {len(BAND_SUFFIXES) * np.dtype(_BAND_DTYPE).itemsize}"
)
_HAS_LATER_DAYS_SQL = f"length(bands) > {_FIRST_DAY_BYTES_SQL}"
_DROP_LATER_DAYS_SQL = f"bands = substr(bands, 1, {_FIRST_DAY_BYTES_SQL})"


class ScoringStage(IntEnum):
    """The part of a forecast that is to be scored next, as it is stored in the column `scored`."""

    FIRST_DAY = 0
    LATER_DAYS = 3


@dataclass(frozen=True, eq=False)
class StoredForecast:
    start_s: int
    """Seconds since 1970: on the house's wall clock if `wall_clock`, and otherwise in UTC."""
    wall_clock: bool
    issued_at: float
    step_s: int
    model_name: str
    used_weather: bool
    last_values: dict[str, float]
    """Each target's last reading at the start, which is the forecast of persistence."""
    bands: FloatArray
    """Shaped (step, target, band), in the order of `last_values` and `BAND_SUFFIXES`."""

    def to_frame(self, clock: HouseClock) -> pd.DataFrame:
        start, step = clock.to_timestamp(self.start_s, self.wall_clock), pd.Timedelta(seconds=self.step_s)
        times = pd.date_range(start + step, periods=len(self.bands), freq=step, name="time")
        columns = [target + suffix for target in self.last_values for suffix in BAND_SUFFIXES]
        return pd.DataFrame(self.bands.reshape(len(self.bands), -1), times, columns)


class ScoreKey(NamedTuple):
    day: int
    """The day of the forecast's start, since 1970."""
    target: str
    lead_hours: int
    """The upper end of a band of lead times."""


@dataclass
class ForecastScores:
    """The result of scoring some forecasts."""

    sums: dict[ScoreKey, ErrorSums] = field(default_factory=dict)
    starts_s: list[int] = field(default_factory=list)
    """The starts of the forecasts whose first day was scored, in ascending order."""
    later_day_starts_s: list[int] = field(default_factory=list)
    """Those of the forecasts whose later days were."""


class ScoreTotal(NamedTuple):
    target: str
    lead_hours: int
    day_count: int
    sums: ErrorSums
    """The squared error is not stored, so is NaN."""


def save_forecast(
    db: Connection, house_id: int, forecast: StoredForecast, *, overwrite: bool = True, is_scorable: bool = True
) -> None:
    """Store `forecast`. If it overwrites one with the same start, it inherits that one's scoring state.

    The leads past the first day are kept for only one forecast a day, and only until they are scored.
    """
    db.execute(
        f"INSERT OR {'REPLACE' if overwrite else 'IGNORE'} INTO forecasts (house, scored, {_COLUMNS}) VALUES (:house, "
        "coalesce((SELECT scored FROM forecasts WHERE house = :house AND start = :start), :scored), "
        ":start, :wall_clock, :issued, :step, :model, :used_weather, :targets, :bands)",
        {
            "house": house_id,
            "scored": ScoringStage.FIRST_DAY if is_scorable else _EXCLUDED,
            "start": forecast.start_s,
            "wall_clock": forecast.wall_clock,
            "issued": forecast.issued_at,
            "step": forecast.step_s,
            "model": forecast.model_name,
            "used_weather": forecast.used_weather,
            "targets": json.dumps(forecast.last_values),
            "bands": forecast.bands.astype(_BAND_DTYPE).tobytes(),
        },
    )
    if len(forecast.bands) * forecast.step_s > DAY_S:
        db.execute(
            f"UPDATE forecasts SET {_DROP_LATER_DAYS_SQL} WHERE house = :house AND start = :start "
            f"AND (scored IN ({_SCORED}, {_EXCLUDED}) OR EXISTS (SELECT 1 FROM forecasts WHERE house = :house "
            f"AND start >= :start / {DAY_S} * {DAY_S} AND start < :start AND {_HAS_LATER_DAYS_SQL}))",
            {"house": house_id, "start": forecast.start_s},
        )


def list_forecasts(db: Connection, house_id: int, time_range: TimeRange, limit: int) -> list[StoredForecast]:
    """Return the last `limit` forecasts that start in `time_range`, the newest first."""
    condition = build_range_condition(db, time_range, time_sql=f"start * {SECOND_US}", uploaded_sql="0")
    query = f"SELECT {_COLUMNS} FROM forecasts WHERE house = ? AND {condition} ORDER BY start DESC LIMIT ?"
    return [_parse_forecast(row) for row in db.execute(query, (house_id, limit))]


def iterate_pending_forecasts(db: Connection, house_id: int, stage: ScoringStage) -> Iterator[StoredForecast]:
    """Yield the forecasts whose `stage` is yet to be scored, the oldest first."""
    query = f"SELECT {_COLUMNS} FROM forecasts WHERE house = ? AND scored = ? ORDER BY start"
    return map(_parse_forecast, db.execute(query, (house_id, stage)))


def load_last_scored_forecast(db: Connection, house_id: int) -> StoredForecast | None:
    query = f"SELECT {_COLUMNS} FROM forecasts WHERE house = ? AND scored = {_SCORED} ORDER BY start DESC"
    row = db.execute(query, (house_id,)).fetchone()
    return row and _parse_forecast(row)


def exclude_pending_forecasts(db: Connection, house_id: int) -> None:
    """Leave the forecasts that are yet to be scored out of the track record."""
    query = f"UPDATE forecasts SET scored = {_EXCLUDED}, {_DROP_LATER_DAYS_SQL} WHERE house = ? AND scored = ?"
    db.executemany(query, [(house_id, stage) for stage in ScoringStage])


def save_scores(db: Connection, house_id: int, scores: ForecastScores) -> None:
    """Add `scores` to the stored sums, mark their forecasts as scored, and thin the old forecasts."""
    rows = [
        (
            house_id,
            *key,
            int(sums.point_count),
            float(sums.absolute_error),
            float(sums.persistence_error),
            int(sums.covered_count),
        )
        for key, sums in scores.sums.items()
    ]
    db.executemany(
        "INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
        "SET points = points + excluded.points, error = error + excluded.error, "
        "persistence_error = persistence_error + excluded.persistence_error, covered = covered + excluded.covered",
        rows,
    )
    db.executemany(
        f"UPDATE forecasts SET scored = iif({_HAS_LATER_DAYS_SQL}, {ScoringStage.LATER_DAYS}, {_SCORED}) "
        "WHERE house = ? AND start = ?",
        [(house_id, start_s) for start_s in scores.starts_s],
    )
    db.executemany(
        f"UPDATE forecasts SET scored = {_SCORED}, {_DROP_LATER_DAYS_SQL} WHERE house = ? AND start = ?",
        [(house_id, start_s) for start_s in scores.later_day_starts_s],
    )
    if scores.starts_s:
        _thin_forecasts(db, house_id, scores.starts_s[0], scores.starts_s[-1])


def load_score_totals(db: Connection, house_id: int, day_count: int) -> list[ScoreTotal]:
    """Sum the scores by target and band of lead times, over the `day_count` days up to the last scored day.

    Later days are scored up to six days after first days, so their period starts that much earlier.
    """
    rows = db.execute(
        "SELECT target, lead_hours, count(*) AS day_count, sum(points) AS points, sum(error) AS error, "
        "sum(persistence_error) AS persistence_error, sum(covered) AS covered FROM scores "
        "WHERE house = :house AND day > (SELECT max(day) FROM scores WHERE house = :house) - :day_count "
        "- iif(lead_hours > 24, :delay_days, 0) "
        "GROUP BY target, lead_hours",
        {"house": house_id, "day_count": day_count, "delay_days": WEEK.days - 1},
    )
    return [ScoreTotal(row["target"], row["lead_hours"], row["day_count"], _parse_error_sums(row)) for row in rows]


def _thin_forecasts(db: Connection, house_id: int, first_start_s: int, last_start_s: int) -> None:
    """Thin the forecasts that passed an age limit while those from `first_start_s` to `last_start_s` were scored."""
    for age_s, interval_s in _THINNING_INTERVAL_BY_AGE_S.items():
        min_start_s = (first_start_s - age_s - 2 * SCORING_TIMEOUT_S) // interval_s * interval_s
        db.execute(
            f"WITH old AS (SELECT start FROM forecasts WHERE house = :house AND scored IN ({_SCORED}, {_EXCLUDED}) "
            "AND start BETWEEN :min_start AND :max_start) DELETE FROM forecasts WHERE house = :house "
            "AND start IN (SELECT start FROM old EXCEPT SELECT min(start) FROM old GROUP BY start / :interval)",
            {"house": house_id, "min_start": min_start_s, "max_start": last_start_s - age_s, "interval": interval_s},
        )


def _parse_forecast(row: sqlite3.Row) -> StoredForecast:
    last_values = json.loads(row["targets"])
    return StoredForecast(
        start_s=row["start"],
        wall_clock=bool(row["wall_clock"]),
        issued_at=row["issued"],
        step_s=row["step"],
        model_name=row["model"],
        used_weather=bool(row["used_weather"]),
        last_values=last_values,
        bands=np.frombuffer(row["bands"], _BAND_DTYPE).reshape(-1, len(last_values), len(BAND_SUFFIXES)).astype(float),
    )


def _parse_error_sums(row: sqlite3.Row) -> ErrorSums:
    return ErrorSums(
        point_count=np.asarray(row["points"]),
        absolute_error=np.asarray(row["error"]),
        squared_error=np.asarray(np.nan),
        persistence_error=np.asarray(row["persistence_error"]),
        covered_count=np.asarray(row["covered"]),
    )
