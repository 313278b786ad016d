"""The calibration of a model's members as an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.models.calibration.blend import blend_outlooks
from cloche.models.calibration.intervals import ErrorDistribution
from cloche.models.contract import Outlook, Task


class InputMode(Enum):
    """What a forecast is given. The errors differ between the modes, so each has its own calibration."""

    LOG = auto()
    """The log alone."""
    WEATHER = auto()
    """The log and a weather forecast."""


@dataclass(frozen=True, eq=False)
class EnsembleCalibration:
    blend_weights: Array
    """(member, step)"""
    error_distribution: ErrorDistribution
    persistence_spread: Array
    """(step, target): the spread that would give the intervals of persistence."""

    def combine_outlooks(self, outlooks: Sequence[Outlook], history: pd.DataFrame, task: Task) -> Outlook:
        """Blend the members' `outlooks`, and widen the spread of a target with less than a day of `history`."""
        center, below, above = blend_outlooks(outlooks, self.blend_weights)
        # A method estimates its spread from the history, so an hour of steady readings would make it overconfident.
        observed_days = np.isfinite(history.to_numpy()[:, : len(task.targets)]).sum(axis=0) / task.steps_per_day
        min_spread = self.persistence_spread * np.maximum(1 - observed_days, 0)
        return Outlook(center, np.maximum(below, min_spread), np.maximum(above, min_spread))
