"""The container of a `.cloche` file: safetensors with the arrays, a JSON description and a checksum."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import asdict
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from cloche.errors import InputError
from cloche.messages import Message
from cloche.messages.reasons import describe_os_error
from cloche.models.contract import Weights

type SettingsDocument = dict[str, Any]
"""A method's settings by their public names, which are the fields of its dataclass."""


class FileKind(Enum):
    """The value is the description's key that maps method names to settings. Its presence identifies the kind."""

    MODEL = "members"
    SENSOR = "sensor"


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError("models.unreadable_file", path=path, reason=describe_os_error(error)) from error


def encode_container(description: Mapping[str, object], arrays: Weights) -> bytes:
    # A log's `attrs` may hold values that JSON lacks, which are stored as strings.
    text = json.dumps(description, default=str)
    arrays = {key: np.array(values, order="C") for key, values in arrays.items()}
    arrays["description"] = np.frombuffer(text.encode(), np.uint8)
    return safetensors.numpy.save(arrays | {"checksum": np.frombuffer(_compute_checksum(arrays), np.uint8)})


def decode_container(
    data: bytes, source: str | Message, kind: FileKind, max_version: int, method_names: Collection[str]
) -> tuple[Any, Weights]:
    """Return the description and the arrays of an intact file of `kind`. `source` names it in error messages.

    A file with a version above `max_version`, or with a method that is not in `method_names`, is refused as newer.
    """
    try:
        arrays = safetensors.numpy.load(data)
        checksum = arrays.pop("checksum").tobytes()
        description = json.loads(arrays["description"].tobytes())
        is_newer = description["format"] > max_version or not set(description.get(kind.value, ())) <= set(method_names)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError("models.damaged_file", source=source) from error
    if checksum != _compute_checksum(arrays):
        raise InputError("models.damaged_file", source=source)
    # The kind is checked before the version, since the two kinds number their versions separately.
    if kind is not FileKind.MODEL and FileKind.MODEL.value in description:
        raise InputError("models.file_is_model", source=source)
    if kind is not FileKind.SENSOR and FileKind.SENSOR.value in description:
        raise InputError("models.file_is_sensor", source=source)
    if is_newer:
        raise InputError("models.newer_file", source=source)
    if kind.value not in description:
        raise InputError("models.damaged_file", source=source)
    return description, arrays


def add_prefix(prefix: str, arrays: Weights) -> Weights:
    return {prefix + key: values for key, values in arrays.items()}


def select_by_prefix(prefix: str, arrays: Weights) -> Weights:
    """Return the arrays whose keys start with `prefix`, without it."""
    return {key.removeprefix(prefix): values for key, values in arrays.items() if key.startswith(prefix)}


def encode_settings(method: Any) -> SettingsDocument:
    return asdict(method)


def decode_settings[T](method_class: type[T], settings: SettingsDocument) -> T:
    """Instantiate `method_class`. JSON stores tuples as lists, so lists are converted back."""
    return method_class(**{key: tuple(value) if isinstance(value, list) else value for key, value in settings.items()})


def _compute_checksum(arrays: Weights) -> bytes:
    digest = hashlib.sha256()
    for key, values in sorted(arrays.items()):
        digest.update(f"{key} {values.dtype.str} {list(values.shape)}".encode())
        digest.update(values.tobytes())
    return digest.digest()
