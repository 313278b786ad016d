"""The search for the settings of each target's analogue profile, by a method's own optimiser."""

import numpy as np

from cloche.arrays import Array
from cloche.models.published.analogues import AnalogueSettings
from cloche.models.published.profile import ProfiledHistory, fit_absolute_error
from cloche.sampling import generate_golden_sequence
from cloche.swarm import Dimension, Optimiser, minimise

SPACE = frozendict(
    memory_hours=Dimension(0.1, 6, log=True),
    sharpness=Dimension(0.1, 30, log=True),
    day_decay=Dimension(0.01, 1, log=True),
    smoothing_hours=Dimension(0.03, 2, log=True),
)
POPULATION, ITERATIONS = 8, 5
MAX_ORIGINS = 1000
MAX_LEADS = 6
MIN_ERROR = 1e-6


def search_analogue_settings(history: ProfiledHistory, origins: Array, optimiser: str | Optimiser, seed: int) -> Array:
    """Return the `AnalogueSettings` of each target, shaped (target, setting)."""
    if len(origins) > MAX_ORIGINS:  # A fixed stride could keep to a few times of day.
        origins = origins[(generate_golden_sequence(MAX_ORIGINS) * len(origins)).astype(int)]
    steps = np.unique(np.geomspace(1, history.horizon_steps, MAX_LEADS + 2).round().astype(int))[-MAX_LEADS:]
    changes = history.compute_future_changes(origins, steps).T

    def search_target(index: int) -> AnalogueSettings:
        features = history.build_baseline_features(origins, steps, index)
        past_days = history.gather_past_days(origins, index)

        def compute_fitness(**settings: float) -> float:
            """Return the baseline's mean log error over the leads. It has too few weights to need validation rows."""
            profile = past_days.compute_profile(AnalogueSettings(**settings), np.r_[0, steps])
            analogue_features = history.build_analogue_features(origins, index, profile)
            _, residuals = fit_absolute_error(np.concatenate([features, analogue_features]), changes[index])
            return float(np.log(MIN_ERROR + residuals.mean(axis=1)).mean())

        search = minimise(compute_fitness, SPACE, optimiser, population=POPULATION, iterations=ITERATIONS, seed=seed)
        return AnalogueSettings(**search.best)

    return np.array([search_target(index) for index in range(history.target_count)])
