"""A forecast: each target's central estimate, its interval, and joint sample paths."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.cautions import Caution, CautionKind
from cloche.climate import air
from cloche.errors import InputError
from cloche.models.calibration.intervals import DEFAULT_PATH_COUNT, ErrorDistribution
from cloche.models.calibration.paths import sample_paths
from cloche.models.contract import Outlook
from cloche.quantities import get_quantity

type Formula = Callable[[Array, Array], Array]
"""A derived quantity as a function of temperature (°C) and RH (%)."""

DERIVED_FORMULAS: Mapping[str, Formula] = frozendict(
    vpd=air.vpd, dew_point=air.dew_point, humidity_deficit=air.humidity_deficit
)
MAX_PATHS = 20_000
SKIPPING_KINDS = (CautionKind.STALE_TARGET, CautionKind.MISSING_TARGET)


@dataclass(frozen=True, eq=False)
class Forecast:
    """The result of `Model.forecast`."""

    start: pd.Timestamp
    """The time of the log's last row."""
    times: pd.DatetimeIndex
    targets: tuple[str, ...]
    """The targets that could be forecast."""
    level: float
    model: str
    members: tuple[str, ...]
    used_weather: bool
    cautions: tuple[Caution, ...]
    """What the reader must know before trusting the forecast, the most urgent first."""
    outdoor_temperatures: pd.Series | None = field(repr=False)
    """The weather forecast's `out_temp` after `start`, if one was given. It may reach beyond the horizon."""
    _history: pd.DataFrame = field(repr=False)
    _outlook: Outlook = field(repr=False)
    _error_distribution: ErrorDistribution = field(repr=False)
    used_plan: bool = False
    _effect_errors: Array | None = field(default=None, repr=False)
    """(draw, step, target): how far a plan's effect may lie from the forecast one."""

    @property
    def notes(self) -> tuple[str, ...]:
        """`cautions` in English."""
        return tuple(map(str, self.cautions))

    @property
    def skipped(self) -> dict[str, pd.Timestamp | None]:
        """The targets without a recent reading, which are left out, each with the time of its last reading."""
        return {str(caution.column): caution.time for caution in self.cautions if caution.kind in SKIPPING_KINDS}

    @property
    def frozen(self) -> dict[str, pd.Timestamp | None]:
        """The targets whose sensors seem frozen, each with the time of its last change."""
        frozen_sensors = (caution for caution in self.cautions if caution.kind is CautionKind.FROZEN_SENSOR)
        return {str(caution.column): caution.time for caution in frozen_sensors}

    def to_frame(
        self, *, derived: Mapping[str, Formula] = DERIVED_FORMULAS, path_count: int = DEFAULT_PATH_COUNT
    ) -> pd.DataFrame:
        """Return a row for each step, with the columns `air_temp`, `air_temp_lower`, `air_temp_upper` and so on.

        Where both temperature and RH are forecast, the `derived` quantities follow, with bounds from `path_count`
        joint samples. They default to `vpd` (kPa), `dew_point` (°C) and `humidity_deficit` (g/m³).
        """
        half_width = self._error_distribution.compute_half_width(self.level)
        bands = self._apply_errors(np.multiply.outer([0, -1, 1], half_width))
        if "air_temp" in bands and "air_rh" in bands:
            paths = self._apply_errors(self._error_distribution.get_default_samples(path_count))
            probabilities = np.array([1 - self.level, 1 + self.level]) / 2
            bound_ranks = np.round(probabilities * (path_count - 1)).astype(int)
            for name, formula in derived.items():
                if name not in self.targets:
                    center = formula(bands["air_temp"][0], bands["air_rh"][0])
                    sorted_paths = np.sort(formula(paths["air_temp"], paths["air_rh"]), axis=0)
                    bands[name] = np.stack([center, *sorted_paths[bound_ranks]])
        columns = {}
        for name, (center, lower, upper) in bands.items():
            columns[name] = center
            columns[f"{name}_lower"] = np.minimum(lower, center)
            columns[f"{name}_upper"] = np.maximum(upper, center)
        return pd.DataFrame(np.column_stack(list(columns.values())), self.times, list(columns))

    def paths(self, count: int = DEFAULT_PATH_COUNT, seed: int = 0) -> dict[str, pd.DataFrame]:
        """Sample `count` equally likely futures: for each target, a frame with a row per step and a column per path.

        Column i of every frame belongs to the same future, so targets can be combined path by path.
        """
        if not isinstance(count, Integral) or not 1 <= count <= MAX_PATHS:
            raise InputError("models.invalid_path_count", max_count=MAX_PATHS, value=repr(count))
        history, step = self._history[list(self.targets)], self.times[0] - self.start
        paths = self._clip_values(sample_paths(self._outlook, self._error_distribution, history, step, count, seed))
        return {target: pd.DataFrame(values.T, self.times) for target, values in paths.items()}

    def sample_effects(self) -> dict[str, Array]:
        """Return each target's (1 + draw, step): the central estimate, then as it would be if a plan's effect erred.

        Weather and noise, which act alike with and without the plan, are left out. So the draws give the range of a
        difference from the baseline.
        """
        center = self._outlook.center[None]
        errors = np.zeros_like(center) if self._effect_errors is None else self._effect_errors
        return self._clip_values(np.concatenate([center, center + errors]))

    def _apply_errors(self, errors: Array) -> dict[str, Array]:
        """Convert standardised `errors` (..., step, target) to each target's values, within its physical range."""
        center, below, above = (values.astype(errors.dtype) for values in self._outlook)
        return self._clip_values(center + errors * np.where(errors < 0, below, above))

    def _clip_values(self, values: Array) -> dict[str, Array]:
        return {
            target: values[..., index].clip(*get_quantity(target).physical_range)
            for index, target in enumerate(self.targets)
        }
