"""A study's manifest: the versions, seeds, settings and data from which it runs again."""

import hashlib
import logging
import platform
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
lazy from pydantic import TypeAdapter, ValidationError

from cloche.errors import InputError
from cloche.messages import Message
from cloche.messages.reasons import describe_os_error

logger = logging.getLogger(__name__)

PACKAGES = ("cloche", "numpy", "pandas", "scipy", "jax", "optax", "EMD-signal")


@dataclass(frozen=True)
class DataFingerprint:
    """Identifies a log as it was studied, after reading and cleaning."""

    first: datetime
    last: datetime
    rows: int
    columns: list[str]
    sha256: str

    @classmethod
    def from_log(cls, log: pd.DataFrame) -> Self:
        # NaN has many bit patterns, and -0.0 equals 0.0.
        values = np.nan_to_num(log.to_numpy(float), nan=np.inf) + 0.0
        digest = hashlib.sha256(np.asarray(log.index, "datetime64[s]").astype("<i8").tobytes())
        digest.update("\n".join(log.columns).encode(errors="replace") + values.astype("<f8").tobytes())
        return cls(log.index[0], log.index[-1], len(log), list(log.columns), digest.hexdigest())


@dataclass(frozen=True)
class Manifest:
    """Its fields are the keys of manifest.json, so they must not change."""

    format: Literal[1]
    study: str
    settings: dict[str, Any]
    seed: int
    seeds: int
    full: bool
    data: DataFingerprint
    reading: dict[str, Any]
    """How the log was read: its `attrs`."""
    versions: dict[str, str]

    @classmethod
    def load(cls, path: Path) -> Manifest:
        try:
            return TypeAdapter(cls).validate_json(path.read_bytes())
        except OSError as error:
            raise InputError("models.unreadable_file", path=path, reason=describe_os_error(error)) from error
        except ValidationError as error:
            raise InputError("studies.invalid_manifest", path=path) from error

    def select_data(self, log: pd.DataFrame) -> pd.DataFrame:
        """Return the rows and columns of `log` that were studied. Raise if their values differ."""
        data, times = self.data, pd.DatetimeIndex(log.index)
        if (times.tz is None) == (data.first.tzinfo is None):
            rows = log.loc[(times >= pd.Timestamp(data.first)) & (times <= pd.Timestamp(data.last))].reindex(
                columns=data.columns
            )
            if len(rows) and DataFingerprint.from_log(rows).sha256 == data.sha256:
                return rows
        raise InputError("studies.different_data", first=data.first, last=data.last, columns=data.columns)

    def warn_of_other_versions(self) -> None:
        installed = get_versions()
        if changed := [f"{name} {number}" for name, number in self.versions.items() if installed.get(name) != number]:
            logger.warning(Message("studies.different_versions", versions=changed))


def get_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
