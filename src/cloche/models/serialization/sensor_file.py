"""The schema of a virtual sensor file. Besides its `SensorDescription`, it has these arrays:

low, span     the min-max scaling of the inputs, the two time-of-day inputs and the target, in that order
weights/...   the weights of the regression
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

import pandas as pd

from cloche.models.published.regression import ColumnEstimator, Regression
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

FORMAT_VERSION = 1
TIME_OF_DAY_INPUTS = ("time of day (sine)", "time of day (cosine)")
"""Every estimator reads these after the sensor's `inputs`, so the file does not list them."""


class HeldOutScores[Time](TypedDict):
    """The errors on the last rows of a sensor that was trained on the earlier ones."""

    mae: float
    rmse: float
    usual_mae: float
    """The error of a baseline: each hour's mean over the last week of training."""
    rows: int
    first: Time
    last: Time


@dataclass(frozen=True, eq=False)
class SensorState:
    """The data of a `VirtualSensor`: everything that a sensor file stores."""

    model: str
    target: str
    inputs: tuple[str, ...]
    record: HeldOutScores[pd.Timestamp]
    reading: dict[str, Any] = field(repr=False)
    """How the training log was read: its `attrs`."""
    estimator: ColumnEstimator = field(repr=False)


class SensorDescription(TypedDict):
    format: int
    sensor: dict[str, SettingsDocument]
    """One entry: the method's name and its settings."""
    target: str
    inputs: list[str]
    record: HeldOutScores[str]
    reading: dict[str, Any]


def encode_sensor(sensor: SensorState) -> bytes:
    estimator, record = sensor.estimator, sensor.record
    description: SensorDescription = {
        "format": FORMAT_VERSION,
        "sensor": {sensor.model: encode_settings(estimator.regression)},
        "target": sensor.target,
        "inputs": list(sensor.inputs),
        "record": _replace_times(record, str(record["first"]), str(record["last"])),
        "reading": sensor.reading,
    }
    arrays = add_prefix("weights/", estimator.weights) | {"low": estimator.low, "span": estimator.span}
    return encode_container(description, arrays)


def decode_sensor[T: SensorState](
    sensor_class: type[T], data: bytes, source: str, methods: Mapping[str, type[Regression]]
) -> T:
    """Decode a sensor file whose method is one of `methods`. `source` names it in error messages."""
    description: SensorDescription
    description, arrays = decode_container(data, source, FileKind.SENSOR, FORMAT_VERSION, methods)
    [(model, settings)] = description["sensor"].items()
    target, inputs, record = description["target"], tuple(description["inputs"]), description["record"]
    regression, weights = decode_settings(methods[model], settings), select_by_prefix("weights/", arrays)
    return sensor_class(
        model=model,
        target=target,
        inputs=inputs,
        record=_replace_times(record, pd.Timestamp(record["first"]), pd.Timestamp(record["last"])),
        reading=description["reading"],
        estimator=ColumnEstimator(
            regression, target, inputs + TIME_OF_DAY_INPUTS, arrays["low"], arrays["span"], weights
        ),
    )


def _replace_times[Time](scores: HeldOutScores[Any], first: Time, last: Time) -> HeldOutScores[Time]:
    return {
        "mae": scores["mae"],
        "rmse": scores["rmse"],
        "usual_mae": scores["usual_mae"],
        "rows": scores["rows"],
        "first": first,
        "last": last,
    }
