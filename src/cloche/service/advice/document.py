"""A house's advice as HTTP and MQTT give it."""

from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json

from cloche.advice.summary import Status
from cloche.report.cautions import format_caution
from cloche.service.advice.state import AdviceState, Withholding
from cloche.service.config import ServiceConfig
from cloche.service.houses import House, format_house_message
from cloche.service.store.database import Connection
from cloche.service.store.latest import load_advice_json


def load_advice_document(
    db: Connection, house: House, state: AdviceState, config: ServiceConfig, now: float
) -> dict[str, Any]:
    """Return the stored advice if `state` is current. Otherwise return only why not, with no action and no plan."""
    if isinstance(state, Withholding):
        words, time = config.words, house.get_clock(config).to_timestamp(now)
        return {
            "house": house.name,
            "status": Status.WITHHELD.value,
            "reason": state.reason,
            "summary": [format_house_message(state.cause, words.lang)],
            "cautions": [format_caution(caution, time, words) for caution in state.cautions],
        }
    issued, expires = (
        f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%SZ}" for time_s in (state.issued_at, state.expires_at)
    )
    document: dict[str, Any] = from_json(load_advice_json(db, house.id))
    return {
        "house": house.name,
        "status": document["status"],
        "reason": None,
        "issued": issued,
        "expires": expires,
    } | document
