"""The table `models`, with each house's model in service, and `trainings`, with the outcome of each training."""

import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cloche.errors import InputError
from cloche.models.model import Model
from cloche.service.status import ModelSpec
from cloche.service.store.database import Connection
from cloche.service.store.documents import decode_model_spec, encode_model_spec

type TrainingOutcome = Literal["first", "changed", "replaced", "kept"]
"""`changed`: the spec had changed. `replaced` and `kept`: the new model won or lost its comparison with the old one."""


@dataclass(frozen=True)
class TrainingResult:
    """Times are Unix seconds."""

    outcome: TrainingOutcome
    spec: ModelSpec
    log_end: float
    error_ratio: float | None = None
    """The new model's error divided by the old one's, if they were compared."""
    trained_to: float | None = None
    model_file: bytes | None = None
    """The model to serve from now on, unless the old one is kept."""


class StoredModel(NamedTuple):
    model: Model
    spec: ModelSpec
    trained_to: float
    last_training_log_end: float
    """The end of the log at the last training, whether or not that replaced the model."""
    version: tuple[float, int]
    """When the last training finished, and the size of the file. A new model has another."""


class StoredTraining(NamedTuple):
    finished_at: float
    model_name: str
    outcome: TrainingOutcome
    error_ratio: float | None


def load_model(db: Connection, house_id: int, previous: StoredModel | None = None) -> StoredModel | None:
    """Return the house's model, or None if it has none or the file is corrupt. A current `previous` is reused."""
    row = db.execute(
        "SELECT remit, trained_to, length(file) AS byte_count, finished, log_end FROM models "
        "LEFT JOIN trainings ON trainings.id = (SELECT max(id) FROM trainings WHERE house = :house) "
        "WHERE models.house = :house",
        {"house": house_id},
    ).fetchone()
    if row is None:
        return None
    version = row["finished"], row["byte_count"]
    try:
        if previous is not None and previous.version == version:
            model = previous.model
        else:
            model = Model.from_bytes(load_model_file(db, house_id) or b"")
    except InputError:
        return None
    return StoredModel(model, decode_model_spec(row["remit"]), row["trained_to"], row["log_end"], version)


def load_model_file(db: Connection, house_id: int) -> bytes | None:
    row = db.execute("SELECT file FROM models WHERE house = ?", (house_id,)).fetchone()
    return None if row is None else bytes(row["file"])


def has_model(db: Connection, house_id: int) -> bool:
    return db.execute("SELECT 1 FROM models WHERE house = ?", (house_id,)).fetchone() is not None


def delete_model(db: Connection, house_id: int) -> None:
    db.execute("DELETE FROM models WHERE house = ?", (house_id,))


def save_training(db: Connection, house_id: int, result: TrainingResult) -> None:
    db.execute(
        "INSERT INTO trainings (house, finished, log_end, model, outcome, error_ratio) VALUES (?, ?, ?, ?, ?, ?)",
        (house_id, time.time(), result.log_end, result.spec.model_name, result.outcome, result.error_ratio),
    )
    if result.model_file is not None:
        row = house_id, encode_model_spec(result.spec), result.trained_to, result.model_file
        db.execute("REPLACE INTO models VALUES (?, ?, ?, ?)", row)


def list_trainings(db: Connection, house_id: int, limit: int) -> list[StoredTraining]:
    """Return the last `limit` trainings, the newest first."""
    query = "SELECT finished, model, outcome, error_ratio FROM trainings WHERE house = ? ORDER BY id DESC LIMIT ?"
    return [StoredTraining(*row) for row in db.execute(query, (house_id, limit))]
