"""The routes for houses and their settings."""

from typing import Any

from fastapi import APIRouter

from cloche.errors import InputError
from cloche.messages import Message
from cloche.service.editing.settings import update_settings
from cloche.service.houses import HouseSettings
from cloche.service.store import houses
from cloche.service.web.api.formats import HOUSE_PATH, describe_body
from cloche.service.web.dependencies import (
    CurrentService,
    ExistingHouse,
    SettingsChanges,
)
from cloche.service.web.errors import HttpError
from cloche.service.web.view import load_all_house_views, load_house_view

router = APIRouter()


@router.get("/api/houses")
def list_houses(service: CurrentService) -> list[dict[str, Any]]:
    """Every house, the worst risk first."""
    return [view.to_document() for view in load_all_house_views(service)]


@router.post(
    "/api/houses", status_code=201, openapi_extra=describe_body({"type": "object"}, {"name": "East", "crop": "tomato"})
)
def add_house(service: CurrentService, settings: SettingsChanges) -> dict[str, Any]:
    """Create a house from its `name` and any of its settings. A 409 means that the name is taken."""
    if not isinstance(name := settings.pop("name", None), str):
        raise InputError("service.missing_house_name")
    with service.database.begin_read() as db:
        if houses.find_house_by_name(db, name):
            raise HttpError(409, Message("service.duplicate_house", name=repr(name)))
    return get_house(service, update_settings(service, name, settings))


@router.get(HOUSE_PATH)
def get_house(service: CurrentService, house: ExistingHouse) -> dict[str, Any]:
    """A house's state, how much history it still needs, its risks, its open alerts and its settings."""
    with service.database.begin_read() as db:
        return load_house_view(service, db, house).to_document()


@router.patch(
    HOUSE_PATH,
    openapi_extra=describe_body(HouseSettings.model_json_schema(), {"crop": "tomato", "limits": {"cold": 8}}),
)
def configure_house(service: CurrentService, house: str, changes: SettingsChanges) -> dict[str, Any]:
    """Change the settings that are given, and keep the rest. A house that does not exist is created."""
    return get_house(service, update_settings(service, house, changes))


@router.delete(HOUSE_PATH, status_code=204)
def delete_house(service: CurrentService, house: ExistingHouse) -> None:
    """Delete a house with all its readings, forecasts and models."""
    service.delete_house(house)
