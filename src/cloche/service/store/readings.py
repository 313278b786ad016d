"""The table `readings`, row by row. Readings are stored as they were sent, and merged by time."""

from collections.abc import Iterator

from cloche.service.clock import DAY_US, TimeRange
from cloche.service.readings import Reading, ReadingBatch
from cloche.service.store.database import Connection, Database
from cloche.service.store.houses import add_field_names, save_utc_offset

PAGE_SIZE = 5000

_MAX_UTC_OFFSET_US = DAY_US
_COLUMNS = "time, wall_clock, uploaded, utc_offset, fields"
"""In the order of `Reading`'s fields."""
_LIVE_WALL_CLOCK = "house = ? AND wall_clock AND NOT uploaded"


def save_readings(db: Connection, house_id: int, batch: ReadingBatch) -> int:
    """Merge `batch` into the stored readings, and return the number that were added or changed."""
    add_field_names(db, house_id, batch.field_names)
    changed_count = db.executemany(
        f"INSERT INTO readings VALUES ({house_id:d}, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
        "SET fields = json_patch(fields, excluded.fields) WHERE fields != json_patch(fields, excluded.fields)",
        batch.readings,
    ).rowcount
    if last_with_offset := next((reading for reading in reversed(batch.readings) if not reading.wall_clock), None):
        save_utc_offset(db, house_id, last_with_offset.utc_offset_s)
    return changed_count


def iterate_readings(database: Database, house_id: int, time_range: TimeRange) -> Iterator[Reading]:
    """Yield the readings in `time_range` by time. Each page has its own snapshot, so a slow client holds none open."""
    last_key: tuple[int, ...] = (time_range.start.time_us - _MAX_UTC_OFFSET_US, -1, -1)
    while True:
        with database.begin_read() as db:
            rows = db.execute(
                f"SELECT {_COLUMNS} FROM readings WHERE house = ? AND (time, wall_clock, uploaded) > (?, ?, ?) "
                f"AND {build_range_condition(db, time_range)} ORDER BY time, wall_clock, uploaded LIMIT ?",
                (house_id, *last_key, PAGE_SIZE),
            ).fetchall()
        if not rows:
            return
        yield from map(Reading._make, rows)
        last_key = rows[-1][:3]


def has_readings(db: Connection, house_id: int) -> bool:
    return db.execute("SELECT 1 FROM readings WHERE house = ?", (house_id,)).fetchone() is not None


def count_readings(db: Connection, house_id: int, time_range: TimeRange) -> int:
    query = f"SELECT count(*) FROM readings WHERE house = ? AND {build_range_condition(db, time_range)}"
    return int(db.execute(query, (house_id,)).fetchone()[0])


def delete_readings(db: Connection, house_id: int, time_range: TimeRange) -> int:
    """Delete the readings in `time_range`, and return their number."""
    condition = build_range_condition(db, time_range)
    return db.execute(f"DELETE FROM readings WHERE house = ? AND {condition}", (house_id,)).rowcount


def build_range_condition(
    db: Connection, time_range: TimeRange, time_sql: str = "time", uploaded_sql: str = "uploaded"
) -> str:
    """Return an SQL condition, valid on `db`, for the rows in `time_range`.

    The table must have the column `wall_clock`. `time_sql` is the expression for a row's time in microseconds.
    """
    db.create_function("in_time_range", 3, time_range.contains)
    start_us, end_us, margin_us = time_range.start.time_us, time_range.end.time_us, _MAX_UTC_OFFSET_US
    # Calling Python is slow, so it decides only the rows that are within a UTC offset of either end.
    return (
        f"{time_sql} <= {end_us + margin_us:d} AND CASE WHEN {time_sql} < {start_us - margin_us:d} THEN 0 "
        f"WHEN {time_sql} BETWEEN {start_us + margin_us:d} AND {end_us - margin_us:d} THEN 1 "
        f"ELSE in_time_range({time_sql}, wall_clock, {uploaded_sql}) END"
    )


def get_latest_wall_clock_time(db: Connection, house_id: int) -> int:
    """Return the latest time of the wall-clock readings that were not uploaded, or -1."""
    query = f"SELECT coalesce(max(time), -1) FROM readings WHERE {_LIVE_WALL_CLOCK}"
    return int(db.execute(query, (house_id,)).fetchone()[0])


def list_wall_clock_readings(db: Connection, house_id: int, start_us: int, end_us: int) -> list[Reading]:
    """Return the wall-clock readings that were not uploaded, from `start_us` to `end_us` inclusive."""
    query = f"SELECT {_COLUMNS} FROM readings WHERE {_LIVE_WALL_CLOCK} AND time BETWEEN ? AND ?"
    return [Reading(*row) for row in db.execute(query, (house_id, start_us, end_us))]


def load_uploaded_fields(db: Connection, house_id: int, start_us: int, end_us: int, wall_clock: int) -> dict[int, str]:
    """Return the `fields_json` of the uploaded readings from `start_us` to `end_us` inclusive, by time."""
    query = "SELECT time, fields FROM readings WHERE house = ? AND time BETWEEN ? AND ? AND wall_clock = ? AND uploaded"
    return dict(db.execute(query, (house_id, start_us, end_us, wall_clock)).fetchall())
