"""The table `sensors`: the latest value of each field of a house's live readings."""

from collections.abc import Iterable
from operator import attrgetter

from cloche.service.clock import DAY_US, SECOND_US
from cloche.service.sensors import Sensor
from cloche.service.store.database import Connection

MAX_SENSOR_COUNT = 500
"""For each house. An id that differs in every record would otherwise add sensors without end."""

_COLUMNS = (
    "field",
    "sender_id",
    "value",
    "time",
    "received_at",
    "last_value",
    "last_time",
    "last_received_at",
    "live_since",
    "changed_at",
    "longest_constant_s",
    "reading_count",
    "mean",
    "max_mean",
)
"""The names and order of `Sensor`'s fields."""


def list_sensors(db: Connection, house_id: int) -> list[Sensor]:
    rows = db.execute(f"SELECT {', '.join(_COLUMNS)} FROM sensors WHERE house = ?", (house_id,))
    return [Sensor(*row) for row in rows]


def save_sensors(db: Connection, house_id: int, sensors: Iterable[Sensor]) -> None:
    query = f"REPLACE INTO sensors (house, {', '.join(_COLUMNS)}) VALUES ({house_id:d}{', ?' * len(_COLUMNS)})"
    db.executemany(query, map(attrgetter(*_COLUMNS), sensors))
    db.execute(
        "DELETE FROM sensors WHERE house = :house AND (field, sender_id) IN (SELECT field, sender_id FROM sensors "
        "WHERE house = :house ORDER BY last_received_at DESC LIMIT -1 OFFSET :max_count)",
        {"house": house_id, "max_count": MAX_SENSOR_COUNT},
    )


def delete_sensors_without_readings(db: Connection, house_id: int) -> None:
    """Delete the sensors whose latest readings have been deleted. The margin of a day covers any UTC offset."""
    db.execute(
        "DELETE FROM sensors WHERE house = :house AND NOT EXISTS ("
        "SELECT 1 FROM readings, json_each(readings.fields) AS item WHERE readings.house = :house AND NOT uploaded "
        "AND readings.time BETWEEN last_time * :second - :day AND last_time * :second + :day "
        "AND (item.key = sensors.field OR instr(item.key, sensors.field || ' [id=') = 1))",
        {"house": house_id, "second": SECOND_US, "day": DAY_US},
    )
