"""The schema of a model file. Besides its `ModelDescription`, it has these arrays, for MODE = `log` or `weather`:

    member/NAME/...                             the weights of each member
    shares/MODE                                 the blend weights
    blind_spread/MODE                           the spread of persistence
    calibration/MODE/{scale,shape,patterns}     the error distribution
    physics/fit/{scores,precision,residual_scales}    the fitted physical model, or until it is fitted:
    physics/record/COLUMN                       the last days of the training log, by the half hour

Version 2 added `member/local/expert_names`, `member/local/feature_names`, and the physical model.
"""

import tomllib
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import pandas as pd

from cloche.messages import Message
from cloche.models.calibration.ensemble import EnsembleCalibration, InputMode
from cloche.models.calibration.intervals import ErrorDistribution
from cloche.models.catalog import METHODS, get_method_class
from cloche.models.contract import Task, Weights
from cloche.models.member import Member
from cloche.models.physics.fit import Fit
from cloche.models.physics.levers import Levers, Span
from cloche.models.physics.parameters import NAMES
from cloche.models.physics.state import Physics
from cloche.models.serialization.container import (
    FileKind,
    SettingsDocument,
    add_prefix,
    decode_container,
    decode_settings,
    encode_container,
    encode_settings,
    select_by_prefix,
)
lazy from cloche.models.local.input_names import attach_names

FORMAT_VERSION = 2
MODE_KEYS = frozendict({InputMode.LOG: "log", InputMode.WEATHER: "weather"})
VERSION_1_LOCAL_INPUTS_PATH = Path(__file__).with_name("version_1_local_inputs.toml")


@dataclass(frozen=True, eq=False)
class ModelState:
    """The data of a `Model`: everything that a model file stores."""

    name: str
    task: Task
    members: tuple[Member, ...]
    trained_to: pd.Timestamp
    """The time of the last training row."""
    utc_offset: timedelta | None = field(repr=False)
    """The training log's offset from UTC, if it had a time zone."""
    reading: dict[str, Any] = field(repr=False)
    """How the training log was read: its `attrs`."""
    record: pd.DataFrame = field(repr=False)
    """By target, on the held-out end of the training log: `mae`, `persistence_mae` and `days`."""
    calibrations: dict[InputMode, EnsembleCalibration] = field(repr=False)
    """`InputMode.WEATHER` is present only if the model can use a weather forecast."""
    physics: Physics | None = field(default=None, repr=False)
    """Present only if the model takes plans."""
    pipe_coefficient: float | None = field(default=None, repr=False)
    """W/m² for each °C from `air_temp` to `pipe_temp`, if those give the log its `heating`."""


class TaskDescription(TypedDict):
    step: str
    """An ISO 8601 duration."""
    steps: int
    targets: list[str]
    columns: list[str]
    known: list[str]
    """The future covariates."""
    seed: int


class ScoresDescription(TypedDict):
    mae: float
    persistence_mae: float
    days: float


class PhysicsDescription(TypedDict):
    columns: list[str]
    levers: dict[str, list[float]]
    """Each one's low, high and maximum in the training log."""
    parameters: list[str]
    """In the order of the fit's arrays."""


class ModelDescription(TypedDict):
    format: int
    name: str
    task: TaskDescription
    members: dict[str, SettingsDocument]
    trained_to: str
    """An ISO 8601 time."""
    clock_s: float | None
    """The offset from UTC."""
    reading: dict[str, Any]
    record: dict[str, ScoresDescription]
    """By target."""
    tunings: list[str]
    """The calibrated modes, as values of `MODE_KEYS`."""
    physics: NotRequired[PhysicsDescription]
    pipe_coefficient: NotRequired[float | None]


def encode_model(model: ModelState) -> bytes:
    description: ModelDescription = {
        "format": FORMAT_VERSION,
        "name": model.name,
        "task": _encode_task(model.task),
        "members": {member.name: encode_settings(member.method) for member in model.members},
        "trained_to": model.trained_to.isoformat(),
        "clock_s": None if model.utc_offset is None else model.utc_offset.total_seconds(),
        "reading": model.reading,
        "record": {
            str(target): {"mae": scores["mae"], "persistence_mae": scores["persistence_mae"], "days": scores["days"]}
            for target, scores in model.record.to_dict("index").items()
        },
        "tunings": [MODE_KEYS[mode] for mode in model.calibrations],
        "pipe_coefficient": model.pipe_coefficient,
    }
    arrays: Weights = {}
    if model.physics is not None:
        description["physics"], arrays = _encode_physics(model.physics)
    for member in model.members:
        arrays |= add_prefix(f"member/{member.name}/", member.weights)
    for mode, calibration in model.calibrations.items():
        arrays |= _encode_calibration(MODE_KEYS[mode], calibration)
    return encode_container(description, arrays)


def decode_model[T: ModelState](model_class: type[T], data: bytes, source: str | Message) -> T:
    """Decode a model file of any version up to `FORMAT_VERSION`. `source` names it in error messages."""
    description: ModelDescription
    description, arrays = decode_container(data, source, FileKind.MODEL, FORMAT_VERSION, METHODS)
    if description["format"] == 1:
        arrays = _migrate_version_1(description, arrays)
    utc_offset_s = description["clock_s"]
    return model_class(
        name=description["name"],
        task=_decode_task(description["task"]),
        members=tuple(_decode_member(name, settings, arrays) for name, settings in description["members"].items()),
        trained_to=pd.Timestamp(description["trained_to"]),
        utc_offset=None if utc_offset_s is None else timedelta(seconds=utc_offset_s),
        reading=description["reading"],
        record=pd.DataFrame.from_dict(description["record"], orient="index"),
        calibrations={
            mode: _decode_calibration(key, arrays) for mode, key in MODE_KEYS.items() if key in description["tunings"]
        },
        physics=_decode_physics(description["physics"], arrays) if "physics" in description else None,
        pipe_coefficient=description.get("pipe_coefficient"),
    )


def _migrate_version_1(description: ModelDescription, arrays: Weights) -> Weights:
    """Add the names of `local`'s inputs, which version 1 stored in a fixed order."""
    if "local" not in description["members"]:
        return arrays
    names = tomllib.loads(VERSION_1_LOCAL_INPUTS_PATH.read_text(encoding="utf-8"))
    return arrays | add_prefix("member/local/", attach_names({}, names["experts"], names["features"]))


def _encode_task(task: Task) -> TaskDescription:
    return {
        "step": task.step.isoformat(),
        "steps": task.steps,
        "targets": list(task.targets),
        "columns": list(task.columns),
        "known": list(task.future_covariates),
        "seed": task.seed,
    }


def _decode_task(description: TaskDescription) -> Task:
    return Task(
        step=pd.Timedelta(description["step"]),
        steps=description["steps"],
        targets=tuple(description["targets"]),
        columns=tuple(description["columns"]),
        future_covariates=tuple(description["known"]),
        seed=description["seed"],
    )


def _decode_member(name: str, settings: SettingsDocument, arrays: Weights) -> Member:
    method = decode_settings(get_method_class(name), settings)
    return Member(name, method, method.restore_weights(select_by_prefix(f"member/{name}/", arrays)))


def _encode_physics(physics: Physics) -> tuple[PhysicsDescription, Weights]:
    description: PhysicsDescription = {
        "columns": list(physics.columns),
        "levers": {name: list(span) for name, span in physics.levers.spans.items()},
        "parameters": list(NAMES),
    }
    if isinstance(physics.source, Fit):
        return description, add_prefix("physics/fit/", physics.source._asdict())
    return description, add_prefix("physics/record/", physics.source)


def _decode_physics(description: PhysicsDescription, arrays: Weights) -> Physics:
    levers = Levers({name: Span(*values) for name, values in description["levers"].items()})
    fit, record = select_by_prefix("physics/fit/", arrays), select_by_prefix("physics/record/", arrays)
    return Physics(tuple(description["columns"]), levers, Fit(**fit) if fit else dict(sorted(record.items())))


def _encode_calibration(mode_key: str, calibration: EnsembleCalibration) -> Weights:
    return {
        f"shares/{mode_key}": calibration.blend_weights,
        f"blind_spread/{mode_key}": calibration.persistence_spread,
        f"calibration/{mode_key}/scale": calibration.error_distribution.scale,
        f"calibration/{mode_key}/shape": calibration.error_distribution.shape,
        f"calibration/{mode_key}/patterns": calibration.error_distribution.basis_paths,
    }


def _decode_calibration(mode_key: str, arrays: Weights) -> EnsembleCalibration:
    return EnsembleCalibration(
        blend_weights=arrays[f"shares/{mode_key}"],
        persistence_spread=arrays[f"blind_spread/{mode_key}"],
        error_distribution=ErrorDistribution(
            scale=arrays[f"calibration/{mode_key}/scale"],
            shape=arrays[f"calibration/{mode_key}/shape"],
            basis_paths=arrays[f"calibration/{mode_key}/patterns"],
        ),
    )
