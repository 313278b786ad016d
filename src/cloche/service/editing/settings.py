"""Changing a house's settings."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from cloche.service.errors import convert_validation_errors
from cloche.service.houses import House, HouseSettings
from cloche.service.service import Service
from cloche.service.store import forecasts, houses, latest, weather
from cloche.weather.forecast import CREDITS


def apply_changes(settings: HouseSettings, changes: dict[str, Any]) -> HouseSettings:
    """Return `settings` with `changes`, validated."""
    try:
        return HouseSettings.model_validate(settings.model_dump() | changes)
    except ValidationError as error:
        raise convert_validation_errors(error.errors()) from None


def update_settings(service: Service, house_name: str, changes: dict[str, Any]) -> House:
    """Apply `changes` to a house's settings, creating the house if it is new."""
    with service.database.begin_write() as db:
        house = houses.get_or_create_house(db, house_name)
        old = house.settings
        new = apply_changes(old, changes)
        houses.save_settings(db, house.id, new)
        if new != old:
            latest.delete_advice(db, house.id)
        if new.location != old.location:
            # The next fetch then also rewrites the weather history.
            for provider in CREDITS:
                weather.delete_weather_forecasts(db, house.id, provider)
            service.weather_fetcher.errors.pop(house.id, None)
        if (new.timezone, new.columns, new.units) != (old.timezone, old.columns, old.units):
            # The readings now mean something else, so earlier forecasts cannot be scored against them.
            forecasts.exclude_pending_forecasts(db, house.id)
    service.weather_fetcher.wake()
    service.reschedule_house(house.id)
    return replace(house, settings=new)
