"""The route for a house's stored advice."""

import time
from typing import Literal

from fastapi import APIRouter, Response
from pydantic_core import to_json

from cloche.service.advice.document import load_advice_document
from cloche.service.advice.state import Withholding, load_advice_state
from cloche.service.alerts.watch_state import load_watch_state
from cloche.service.store.latest import load_advised_plan_csv
from cloche.service.web.api.formats import HOUSE_PATH, JSON_TYPE
from cloche.service.web.dependencies import CurrentService, get_house_or_404
from cloche.service.web.errors import HttpError

router = APIRouter()


@router.get(f"{HOUSE_PATH}/advice")
def get_advice(service: CurrentService, house: str, format: Literal["json", "csv"] = "json") -> Response:
    """The stored advice, whose `status` is `change`, `change_nothing` or `withheld`. cloche never operates equipment.

    `format=csv` gives the advised plan in metric units, for `--plan`, or a 409 while advice is withheld.
    """
    now = time.time()
    with service.database.begin_read() as db:
        existing = get_house_or_404(db, house)
        state = load_advice_state(db, existing, load_watch_state(db, existing, service.config, now), now)
        if format == "json":
            document = load_advice_document(db, existing, state, service.config, now)
            return Response(to_json(document), media_type=JSON_TYPE)
        if isinstance(state, Withholding):
            raise HttpError(409, state.cause)
        headers = {"Content-Disposition": f'attachment; filename="house-{existing.id}-plan.csv"'}
        return Response(load_advised_plan_csv(db, existing.id), headers=headers, media_type="text/csv")
