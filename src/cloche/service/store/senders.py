"""Which senders have written each of a house's fields: the key `senders` of the document `houses.settings`."""

import json

from cloche.service.readings import Reading
from cloche.service.store.database import Connection

type SenderIds = dict[str, list[str]]
"""The first two sender ids of each field. Two suffice to tell whether any sender is not the only one."""


def load_sender_ids(db: Connection, house_id: int) -> SenderIds:
    query = "SELECT coalesce(json_extract(settings, '$.senders'), '{}') FROM houses WHERE id = ?"
    sender_ids: SenderIds = json.loads(db.execute(query, (house_id,)).fetchone()[0])
    return sender_ids


def save_sender_ids(db: Connection, house_id: int, sender_ids: SenderIds) -> None:
    query = "UPDATE houses SET settings = json_set(settings, '$.senders', json(?)) WHERE id = ?"
    db.execute(query, (json.dumps(sender_ids), house_id))


def load_live_fields(db: Connection, house_id: int, reading: Reading) -> dict[str, float]:
    """Return the stored values that `reading` would be merged into."""
    query = "SELECT fields FROM readings WHERE house = ? AND time = ? AND wall_clock = ? AND NOT uploaded"
    row = db.execute(query, (house_id, reading.time_us, reading.wall_clock)).fetchone()
    return json.loads(row["fields"]) if row else {}
