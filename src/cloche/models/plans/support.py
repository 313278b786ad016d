"""How far a log supports a plan: the cautions for what rests on the physical prior."""

from collections.abc import Iterator

import numpy as np

from cloche.arrays import Array
from cloche.cautions import Caution, CautionKind
from cloche.models.physics.levers import NOTABLE_CHANGES, Span
from cloche.models.physics.record import Record
from cloche.models.physics.scenario import Scenario

MAX_EXTRAPOLATION = 3
"""How many notable changes a plan may go beyond a lever's logged values without a caution."""
HEATING_HEADROOM = 1.2
MAX_TEMP_ERROR = 2.0
"""K. A physical model that misses recent days by more has not understood the house."""


def detect_lever_cautions(scenario: Scenario, plan: Record) -> Iterator[Caution]:
    """Yield the cautions about the levers that `plan` changes."""
    course = scenario.course
    if plan and scenario.recent_temp_error > MAX_TEMP_ERROR:
        yield Caution(CautionKind.PHYSICS_MISFIT, "air_temp", rate=round(scenario.recent_temp_error, 2))
    if inferred := tuple(name for name in plan if name in course.settings and name not in course.record):
        yield Caution(CautionKind.SETPOINTS_INFERRED, names=inferred)
    for name, values in plan.items():
        span = Span.from_values(course.settings[name]) if name in inferred else course.levers.spans.get(name)
        notable_change = course.levers.get_notable_change(name)
        if span is None or span.high - span.low < notable_change:
            yield Caution(CautionKind.LEVER_UNTESTED, name)
            continue
        nearest = values.clip(span.low, span.high)
        distances = np.nan_to_num(abs(values - nearest))
        if distances[step := distances.argmax()] > MAX_EXTRAPOLATION * notable_change:
            value, reference = round(float(values[step]), 2), round(float(nearest[step]), 2)
            yield Caution(CautionKind.PLAN_OUTSIDE_LOG, name, value=value, reference=reference)


def compute_supported_power(scenario: Scenario, baseline_heating: Array) -> float:
    """Return the most heating, in W/m², that a plan may need without a caution."""
    return HEATING_HEADROOM * max(scenario.max_heating, float(baseline_heating.max())) + NOTABLE_CHANGES["heating"]


def detect_heating_caution(scenario: Scenario, heating: Array, baseline_heating: Array) -> Iterator[Caution]:
    """Yield a caution if a plan's `heating` needs a stronger heater than the log shows."""
    if heating.max() > compute_supported_power(scenario, baseline_heating):
        peak, reference = round(float(heating.max())), round(scenario.max_heating)
        yield Caution(CautionKind.HEATING_BEYOND_LOG, "heating", value=peak, reference=reference)
