"""Checkpoints of a search's finished trials, in the user's cache directory, so that an interrupted search resumes."""

import hashlib
import inspect
import io
import logging
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import jax
import numpy as np

from cloche.arrays import Array
from cloche.durations import DAY_S
from cloche.errors import InputError
from cloche.files import get_cache_directory, write_atomically
from cloche.messages import Message
from cloche.networks import epochs, mlp, pruning, recurrent, training

logger = logging.getLogger(__name__)

RETENTION_S = 14 * DAY_S
TRAINING_MODULES = (epochs, mlp, pruning, recurrent, training)
"""A change to the source of any of these invalidates the checkpoints."""


@dataclass
class CheckpointStore:
    """A directory of arrays, each named by a hash of its key's `repr`."""

    directory: Path
    writable: bool = True

    @classmethod
    def open(cls, settings: object, *arrays: Array) -> Self:
        """Return the store for a search with these `settings`, data `arrays` and code. Deletes expired stores."""
        root = get_cache_directory() / "searches"
        with suppress(OSError):
            for directory in root.iterdir():
                if directory.stat().st_mtime < time.time() - RETENTION_S:
                    shutil.rmtree(directory)
        code = (jax.__version__, jax.default_backend(), *map(inspect.getsource, TRAINING_MODULES))
        digests = [(array.shape, hashlib.sha256(array.tobytes()).hexdigest()) for array in arrays]
        return cls(root / _hash_key((settings, code, digests)))

    def load(self, key: object) -> Array | None:
        """Return the array saved under `key`, or None if it is missing or corrupt."""
        try:
            values: Array = np.load(self.directory / _hash_key(key))
        except OSError, ValueError, EOFError:
            return None
        return values

    def save(self, key: object, values: Array) -> None:
        """Write `values` under `key`. The first failure logs a warning and disables saving."""
        if not self.writable:
            return
        buffer = io.BytesIO()
        np.save(buffer, values)
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            write_atomically(self.directory / _hash_key(key), buffer.getvalue())
        except OSError, InputError:
            logger.warning(Message("published.checkpoints_unwritable", directory=str(self.directory)))
            self.writable = False


def _hash_key(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:32]
