"""The tables `episodes`, `channels`, and `outbox`, in which each alert waits until its channel has accepted it."""

import json
import time
from collections.abc import Iterable
from typing import NamedTuple

from cloche.service.notifications import Alert
from cloche.service.store.database import Connection
from cloche.service.store.documents import decode_alert, encode_alert

_EPISODE_COLUMNS = "id, kind, message, opened, calm_since, closed, alerted, severity, frost_announced, reminder_count"
"""In the order of `Episode`'s fields."""


class Episode(NamedTuple):
    """The period from a first alert to its all-clear. Times are Unix seconds."""

    id: int
    kind: str
    message: str
    """That of its last alert."""
    opened_at: float
    clear_since: float | None = None
    """Since when the condition to close it has held."""
    closed_at: float | None = None
    alerted_at: float = 0.0
    severity: int = 0
    """The measured severity that has been announced."""
    is_frost_announced: bool = False
    reminder_count: int = 0


class QueuedAlert(NamedTuple):
    id: int
    created_at: float
    alert: Alert
    is_episode_open: bool


def list_open_episodes(db: Connection, house_id: int) -> list[Episode]:
    query = f"SELECT {_EPISODE_COLUMNS} FROM episodes WHERE house = ? AND closed IS NULL ORDER BY id"
    return [Episode(*row) for row in db.execute(query, (house_id,))]


def list_episodes(db: Connection, house_id: int, limit: int) -> list[Episode]:
    """Return the last `limit` episodes, the newest first."""
    query = f"SELECT {_EPISODE_COLUMNS} FROM episodes WHERE house = ? ORDER BY id DESC LIMIT ?"
    return [Episode(*row) for row in db.execute(query, (house_id, limit))]


def open_episode(db: Connection, house_id: int, kind: str, now: float) -> Episode:
    query = f"INSERT INTO episodes (house, kind, opened, message) VALUES (?, ?, ?, '') RETURNING {_EPISODE_COLUMNS}"
    [row] = db.execute(query, (house_id, kind, now))
    return Episode(*row)


def save_episode(db: Connection, episode: Episode) -> None:
    query = f"UPDATE episodes SET ({_EPISODE_COLUMNS}) = ({', '.join('?' * len(episode))}) WHERE id = ?"
    db.execute(query, (*episode, episode.id))


def enqueue_alert(db: Connection, channel_keys: Iterable[str], alert: Alert) -> None:
    """Queue `alert` for each channel. Unless it is an all-clear, it replaces what waits for its house and kind."""
    text = encode_alert(alert)
    if alert.state != "clear":
        db.execute("UPDATE episodes SET alert = ? WHERE id = ?", (text, alert.episode_id))
        db.execute(
            "DELETE FROM outbox WHERE json_extract(alert, '$.house') = ? AND json_extract(alert, '$.kind') = ?",
            (alert.house_name, alert.kind),
        )
    rows = [(key, time.time(), text) for key in channel_keys]
    db.executemany("INSERT INTO outbox (channel, created, alert) VALUES (?, ?, ?)", rows)


def list_queued_alerts(db: Connection, channel_key: str) -> list[QueuedAlert]:
    """Return the alerts that wait for one channel, the oldest first."""
    rows = db.execute(
        "SELECT outbox.id, created, outbox.alert, episodes.id NOT NULL FROM outbox LEFT JOIN episodes "
        "ON episodes.id = json_extract(outbox.alert, '$.episode') AND closed IS NULL WHERE channel = ? "
        "ORDER BY outbox.id",
        (channel_key,),
    )
    return [QueuedAlert(row[0], row[1], decode_alert(row[2]), bool(row[3])) for row in rows]


def count_queued_alerts(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM outbox").fetchone()[0])


def delete_queued_alert(db: Connection, alert_id: int) -> None:
    db.execute("DELETE FROM outbox WHERE id = ?", (alert_id,))


def register_channels(db: Connection, channel_keys: list[str]) -> None:
    """Delete every other channel with its queue, and queue the last alert of each open episode for each new one."""
    for table in ("outbox", "channels"):
        query = f"DELETE FROM {table} WHERE channel NOT IN (SELECT value FROM json_each(?))"
        db.execute(query, (json.dumps(channel_keys),))
    for key in channel_keys:
        if db.execute("INSERT OR IGNORE INTO channels VALUES (?)", (key,)).rowcount:
            db.execute(
                "INSERT INTO outbox (channel, created, alert) SELECT :key, :now, alert FROM episodes "
                "WHERE closed IS NULL AND alert NOT NULL AND id NOT IN "
                "(SELECT json_extract(outbox.alert, '$.episode') FROM outbox WHERE channel = :key) ORDER BY id",
                {"key": key, "now": time.time()},
            )
