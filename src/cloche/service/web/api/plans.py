"""The routes for the stored plan and for what-ifs."""

import time
from typing import Any

from fastapi import APIRouter, Response

from cloche.messages import Message
from cloche.service.editing.plans import clear_plan, store_plan
from cloche.service.ingest.payloads import decode_json
from cloche.service.ingest.plans import PlanBody, WhatIfBody
from cloche.service.jobs.what_if import encode_what_if
from cloche.service.store import houses
from cloche.service.web.api.formats import HOUSE_PATH, JSON_TYPE, describe_body
from cloche.service.web.dependencies import (
    CurrentService,
    ExistingHouse,
    RawBody,
)
from cloche.service.web.errors import HttpError

_EXAMPLE_PLAN = frozendict(changes=["setpoint_heat-=2@18:00-06:00"])

router = APIRouter()


@router.put(f"{HOUSE_PATH}/plan", openapi_extra=describe_body(PlanBody.model_json_schema(), dict(_EXAMPLE_PLAN)))
def put_plan(service: CurrentService, house: ExistingHouse, body: RawBody) -> dict[str, Any]:
    """Store a plan, as `rows` or as `changes`. Forecasts and their alerts follow it until it `expires`."""
    plan = store_plan(service, house, PlanBody.parse(decode_json(body)))
    return plan.to_document(house.get_clock(service.config), time.time())


@router.get(f"{HOUSE_PATH}/plan")
def get_plan(service: CurrentService, house: ExistingHouse) -> dict[str, Any]:
    """The stored plan, in absolute times, and whether it has `expired`."""
    with service.database.begin_read() as db:
        if (plan := houses.load_plan(db, house.id)) is None:
            raise HttpError(404, Message("service.no_plan"))
    return plan.to_document(house.get_clock(service.config), time.time())


@router.delete(f"{HOUSE_PATH}/plan", status_code=204)
def delete_plan(service: CurrentService, house: ExistingHouse) -> None:
    """Clear the stored plan. Forecasts again assume that the house is run as on recent days."""
    clear_plan(service, house)


@router.post(
    f"{HOUSE_PATH}/what-if",
    openapi_extra=describe_body(WhatIfBody.model_json_schema(), {**_EXAMPLE_PLAN, "price": 0.08}),
)
def post_what_if(service: CurrentService, house: ExistingHouse, body: RawBody) -> Response:
    """The forecast under a plan, with the baseline and the differences under `what_if`. Nothing is stored."""
    document = service.run_what_if_job(encode_what_if, house, WhatIfBody.parse(decode_json(body)))
    return Response(document, media_type=JSON_TYPE)
