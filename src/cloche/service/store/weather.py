"""The table `weather`, with each issued weather forecast, and `outdoors`, with the latest value for each time."""

import json

from cloche.durations import DAY_S, HOUR_S
from cloche.service.store.database import Connection
from cloche.weather.forecast import WeatherForecast, WeatherRows

POSTED_SOURCE = "posted"
"""The source of a weather forecast that the user posted."""
MAX_WEATHER_AGE_S = DAY_S
"""An older weather forecast is stale."""
_THINNING_AGE_S = 2 * DAY_S
"""Of the weather forecasts older than this, only the first of each day is kept."""


def save_weather_forecast(db: Connection, house_id: int, forecast: WeatherForecast) -> None:
    """Store `forecast`. Its rows for the more distant past go only into the house's weather history."""
    last_time_s = forecast.rows[-1][0]
    min_time_s = min(forecast.issued_at - 3 * HOUR_S, last_time_s - 3 * DAY_S)
    recent_rows = [(time_s, values) for time_s, values in forecast.rows if time_s >= min_time_s]
    db.execute(
        "REPLACE INTO weather VALUES (?, ?, ?, ?)",
        (house_id, forecast.issued_at, forecast.source, json.dumps(recent_rows)),
    )
    db.executemany(
        "INSERT INTO outdoors VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET issued = excluded.issued, "
        "fields = json_patch(fields, excluded.fields) WHERE excluded.issued >= issued",
        [(house_id, time_s, forecast.issued_at, json.dumps(values)) for time_s, values in forecast.rows],
    )
    db.execute(
        "WITH old AS (SELECT issued FROM weather WHERE house = :house AND issued < :end) "
        "DELETE FROM weather WHERE house = :house "
        "AND issued IN (SELECT issued FROM old EXCEPT SELECT min(issued) FROM old GROUP BY CAST(issued / :day AS INT))",
        {"house": house_id, "end": forecast.issued_at - _THINNING_AGE_S, "day": DAY_S},
    )


def load_latest_weather_forecast(db: Connection, house_id: int) -> WeatherForecast | None:
    """Return the latest weather forecast. A posted one takes precedence over fetched ones until it is nearly stale."""
    row = db.execute(
        "SELECT issued, source, rows FROM weather WHERE house = ? ORDER BY issued + (source = ?) * ? DESC LIMIT 1",
        (house_id, POSTED_SOURCE, MAX_WEATHER_AGE_S - HOUR_S),
    ).fetchone()
    return row and WeatherForecast(row["issued"], row["source"], json.loads(row["rows"]))


def get_last_issue_time(db: Connection, house_id: int, source: str) -> float:
    """Return the Unix time of the latest weather forecast from `source`, or 0."""
    query = "SELECT max(issued) FROM weather WHERE house = ? AND source = ?"
    return db.execute(query, (house_id, source)).fetchone()[0] or 0.0


def delete_weather_forecasts(db: Connection, house_id: int, source: str) -> None:
    db.execute("DELETE FROM weather WHERE house = ? AND source = ?", (house_id, source))


def load_weather_history(db: Connection, house_id: int, start_s: float, end_s: float) -> WeatherRows:
    """Return the most recently forecast values for each time from `start_s` to `end_s`."""
    times, values = db.execute(
        "SELECT json_group_array(time), '[' || group_concat(fields) || ']' FROM outdoors "
        "WHERE house = ? AND time BETWEEN ? AND ?",
        (house_id, start_s, end_s),
    ).fetchone()
    return [] if values is None else list(zip(json.loads(times), json.loads(values), strict=True))
