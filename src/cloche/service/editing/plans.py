"""Storing and clearing a house's plan."""

from cloche.service.houses import House
from cloche.service.ingest.plans import PlanBody
from cloche.service.jobs.what_if import validate_plan
from cloche.service.plans import Plan
from cloche.service.service import Service
from cloche.service.store import houses, latest


def store_plan(service: Service, house: House, body: PlanBody) -> Plan:
    """Replace the house's plan and forecast again. If the model rejects `body`, the previous plan stays."""
    plan = service.run_what_if_job(validate_plan, house, body)
    with service.database.begin_write() as db:
        houses.save_plan(db, house.id, plan)
        latest.delete_advice(db, house.id)
    service.reschedule_house(house.id)
    return plan


def clear_plan(service: Service, house: House) -> None:
    with service.database.begin_write() as db:
        houses.delete_plan(db, house.id)
        latest.delete_advice(db, house.id)
    service.reschedule_house(house.id)
