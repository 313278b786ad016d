"""Deleting readings, and what was derived from them."""

import threading

from cloche.service.clock import TimeRange
from cloche.service.houses import House
from cloche.service.service import Service
from cloche.service.store import forecasts, houses, models, readings, uploads
from cloche.service.store.database import Connection

edit_lock = threading.Lock()
"""Storing or removing an upload takes many transactions, during which no other edit may change the uploads."""


def delete_readings(service: Service, house: House, time_range: TimeRange) -> int:
    """Delete the readings in `time_range` and what was derived from them, and return their number."""
    with edit_lock, service.database.begin_write() as db:
        if deleted_count := readings.delete_readings(db, house.id, time_range):
            uploads.delete_upload_readings(db, house.id, time_range)
            uploads.delete_empty_uploads(db, house.id)
            houses.delete_unused_field_names(db, house.id)
            service.invalidate_forecast(db, house.id)
            if not readings.has_readings(db, house.id):
                invalidate_model(db, house.id)
    if deleted_count:
        service.unpublish_forecast(house)
    service.reschedule_house(house.id)
    return deleted_count


def invalidate_model(db: Connection, house_id: int) -> None:
    """Drop a model that was trained on deleted readings, and exclude its unscored forecasts from the track record."""
    models.delete_model(db, house_id)
    forecasts.exclude_pending_forecasts(db, house_id)
