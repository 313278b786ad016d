"""The table `houses`, and `plans`, with each house's stored plan."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import suppress

from cloche.errors import InputError
from cloche.service.errors import StorageError
from cloche.service.houses import House, HouseSettings, normalize_house_name
from cloche.service.plans import Plan
from cloche.service.readings import merge_field_names
from cloche.service.store.database import Connection, Database
from cloche.service.store.documents import decode_settings, encode_settings

MAX_HOUSE_COUNT = 2000


def find_house_by_name(db: Connection, name: str) -> House | None:
    row = db.execute("SELECT * FROM houses WHERE name = ?", (normalize_house_name(name),)).fetchone()
    return row and _parse_house(row)


def find_house_by_id(db: Connection, house_id: int) -> House | None:
    row = db.execute("SELECT * FROM houses WHERE id = ?", (house_id,)).fetchone()
    return row and _parse_house(row)


def list_houses(db: Connection) -> list[House]:
    return [_parse_house(row) for row in db.execute("SELECT * FROM houses ORDER BY name")]


def get_house_label(database: Database, house_id: int) -> str:
    """Return the house's name for a log message, or its id if the database cannot be read."""
    with suppress(StorageError), database.begin_read() as db:
        if house := find_house_by_id(db, house_id):
            return house.name
    return f"House {house_id}"


def get_or_create_house(db: Connection, name: str) -> House:
    while (house := find_house_by_name(db, name)) is None:
        if db.execute("SELECT count(*) FROM houses").fetchone()[0] >= MAX_HOUSE_COUNT:
            raise InputError("service.too_many_houses", max_count=MAX_HOUSE_COUNT)
        db.execute("INSERT INTO houses (name) VALUES (?)", (normalize_house_name(name),))
    return house


def delete_house(db: Connection, house_id: int) -> None:
    """Delete the house, and by cascade all its rows in other tables."""
    db.execute("DELETE FROM houses WHERE id = ?", (house_id,))


def save_settings(db: Connection, house_id: int, settings: HouseSettings) -> None:
    db.execute(
        "UPDATE houses SET settings = json_set(?, '$.senders', json_extract(settings, '$.senders')) WHERE id = ?",
        (encode_settings(settings), house_id),
    )


def save_last_received_time(db: Connection, house_id: int, received_at: float) -> None:
    db.execute("UPDATE houses SET heard = ? WHERE id = ?", (received_at, house_id))


def save_utc_offset(db: Connection, house_id: int, utc_offset_s: int) -> None:
    """Store the offset of the house's latest reading. An offset of 0 says nothing of its zone, so replaces no other."""
    db.execute(
        "UPDATE houses SET utc_offset = :offset WHERE id = :house "
        "AND (utc_offset IS NULL OR :offset NOT IN (0, utc_offset))",
        {"offset": utc_offset_s, "house": house_id},
    )


def reset_utc_offset(db: Connection, house_id: int) -> None:
    """Take the house's offset from its remaining readings, as `save_utc_offset` would have."""
    db.execute(
        "UPDATE houses SET utc_offset = (SELECT utc_offset FROM readings WHERE house = :house AND NOT wall_clock "
        "ORDER BY utc_offset = 0, time DESC LIMIT 1) WHERE id = :house",
        {"house": house_id},
    )


def add_field_names(db: Connection, house_id: int, field_names: Iterable[str]) -> None:
    """Append the new ones among `field_names` to the house's list."""
    stored_names = json.loads(db.execute("SELECT fields FROM houses WHERE id = ?", (house_id,)).fetchone()[0])
    if (names := merge_field_names(stored_names, field_names)) != stored_names:
        db.execute("UPDATE houses SET fields = ? WHERE id = ?", (json.dumps(names), house_id))


def delete_unused_field_names(db: Connection, house_id: int) -> None:
    db.execute(
        "UPDATE houses SET fields = (SELECT json_group_array(value) FROM json_each(houses.fields) WHERE value IN "
        "(SELECT field.key FROM readings, json_each(readings.fields) AS field WHERE house = :house)) WHERE id = :house",
        {"house": house_id},
    )


def save_plan(db: Connection, house_id: int, plan: Plan) -> None:
    """Replace the house's plan, unless the house has been deleted."""
    query = "REPLACE INTO plans (house, rows, changes) SELECT id, ?, ? FROM houses WHERE id = ?"
    db.execute(query, (json.dumps(plan.rows), json.dumps(plan.changes), house_id))


def load_plan(db: Connection, house_id: int) -> Plan | None:
    """Return the house's plan, even if it has expired."""
    row = db.execute("SELECT rows, changes FROM plans WHERE house = ?", (house_id,)).fetchone()
    return row and Plan([(time_s, values) for time_s, values in json.loads(row["rows"])], json.loads(row["changes"]))


def delete_plan(db: Connection, house_id: int) -> None:
    db.execute("DELETE FROM plans WHERE house = ?", (house_id,))


def _parse_house(row: sqlite3.Row) -> House:
    return House(
        id=row["id"],
        name=row["name"],
        settings=decode_settings(row["settings"]),
        field_names=json.loads(row["fields"]),
        last_received_at=row["heard"],
        utc_offset_s=row["utc_offset"],
    )
