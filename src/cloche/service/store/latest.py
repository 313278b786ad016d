"""The table `latest`, with each house's status and latest forecast, and `advice`, with its latest advice."""

from typing import NamedTuple

from cloche.service.status import AdviceRun, ForecastSummary, HouseStatus
from cloche.service.store.database import Connection
from cloche.service.store.documents import (
    decode_advice_run,
    decode_forecast_summary,
    decode_status,
    encode_advice_run,
    encode_forecast_summary,
    encode_status,
)


class StoredAdvice(NamedTuple):
    run: AdviceRun
    document_json: str | None = None
    """None if `run` failed, as is `plan_csv`."""
    plan_csv: bytes | None = None


def load_status(db: Connection, house_id: int) -> HouseStatus:
    row = db.execute("SELECT status FROM latest WHERE house = ?", (house_id,)).fetchone()
    return HouseStatus() if row is None else decode_status(row["status"])


def load_forecast_summary(db: Connection, house_id: int) -> ForecastSummary | None:
    row = db.execute("SELECT outline FROM latest WHERE house = ? AND outline NOT NULL", (house_id,)).fetchone()
    return row and decode_forecast_summary(row["outline"])


def load_forecast_json(db: Connection, house_id: int, now: float) -> str | None:
    """Return the latest forecast's document, with the key `stale` as of `now`."""
    query = "SELECT outline, forecast FROM latest WHERE house = ? AND outline NOT NULL"
    if (row := db.execute(query, (house_id,)).fetchone()) is None:
        return None
    is_stale = decode_forecast_summary(row["outline"]).is_stale(now)
    # Splicing the key into the text avoids parsing the whole document on each request.
    return f'{{"stale":{str(is_stale).lower()},{row["forecast"].removeprefix("{")}'


def save_status(db: Connection, house_id: int, status: HouseStatus) -> None:
    db.execute(
        "INSERT INTO latest (house, status) VALUES (?, ?) ON CONFLICT DO UPDATE SET status = excluded.status",
        (house_id, encode_status(status)),
    )


def save_latest_forecast(db: Connection, house_id: int, summary: ForecastSummary, forecast_json: str) -> None:
    """Replace the latest forecast of a house whose status has been saved."""
    row = encode_forecast_summary(summary), forecast_json, house_id
    db.execute("UPDATE latest SET outline = ?, forecast = ? WHERE house = ?", row)


def delete_latest_forecast(db: Connection, house_id: int) -> None:
    db.execute("UPDATE latest SET outline = NULL, forecast = NULL WHERE house = ?", (house_id,))


def load_advice_run(db: Connection, house_id: int) -> AdviceRun | None:
    row = db.execute("SELECT run FROM advice WHERE house = ?", (house_id,)).fetchone()
    return row and decode_advice_run(row["run"])


def load_advice_json(db: Connection, house_id: int) -> str:
    """Return the document of a house whose last advice run succeeded."""
    return str(db.execute("SELECT document FROM advice WHERE house = ?", (house_id,)).fetchone()[0])


def load_advised_plan_csv(db: Connection, house_id: int) -> bytes:
    """Return the plan of a house whose last advice run succeeded."""
    return bytes(db.execute("SELECT plan_csv FROM advice WHERE house = ?", (house_id,)).fetchone()[0])


def save_advice(db: Connection, house_id: int, advice: StoredAdvice) -> None:
    row = house_id, encode_advice_run(advice.run), advice.document_json, advice.plan_csv
    db.execute("REPLACE INTO advice (house, run, document, plan_csv) VALUES (?, ?, ?, ?)", row)


def delete_advice(db: Connection, house_id: int) -> None:
    db.execute("DELETE FROM advice WHERE house = ?", (house_id,))
