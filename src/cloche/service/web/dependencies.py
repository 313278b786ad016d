"""The FastAPI dependencies that the API and the dashboard share."""

from typing import Annotated, Any

from fastapi import Depends, Request

from cloche.errors import InputError
from cloche.messages import Message
from cloche.service.houses import House
from cloche.service.ingest.payloads import decode_json
from cloche.service.service import Service
from cloche.service.store.database import Connection
from cloche.service.store.houses import find_house_by_name
from cloche.service.web.errors import HttpError

HOUSE_ID_HEADER = "cloche-house-id"
"""The dashboard's forms send the id of the house that their page shows in this header."""


async def _get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_get_service)]


def get_house_or_404(db: Connection, name: str) -> House:
    if (house := find_house_by_name(db, name)) is None:
        raise HttpError(404, Message("service.unknown_house", name=repr(name)))
    return house


def _get_path_house(service: CurrentService, house: str) -> House:
    with service.database.begin_read() as db:
        return get_house_or_404(db, house)


ExistingHouse = Annotated[House, Depends(_get_path_house)]


async def check_house_id(request: Request) -> None:
    """Reject a request from a page whose house has since been deleted. It would create the house again."""
    if (house_id := request.headers.get(HOUSE_ID_HEADER)) is None:
        return
    with request.app.state.service.database.begin_read() as db:
        house = find_house_by_name(db, request.path_params.get("house", ""))
    if house is None or str(house.id) != house_id:
        raise HttpError(404, Message("service.house_deleted"))


async def _read_body(request: Request) -> bytes:
    return await request.body()


# A body is read whatever its Content-Type, which small devices and a bare `curl -d` get wrong.
RawBody = Annotated[bytes, Depends(_read_body)]


def _decode_settings(body: RawBody) -> dict[str, Any]:
    if not isinstance(settings := decode_json(body), dict):
        raise InputError("service.settings_not_object")
    return settings


SettingsChanges = Annotated[dict[str, Any], Depends(_decode_settings)]
