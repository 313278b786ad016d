"""How far a temperature is past its limit: 0 within it, 1 just past it, and one more for each further step."""

import math

FROST_C = 0.0
RECOVERY_C = 3.0
"""A severity that has been announced is announced again only after the temperature has recovered by this much."""

_COLD_STEP_C, _FROST_STEP_C, _HEAT_STEP_C = 4.0, 3.0, 5.0
_MIN_STEP_C = 1.0
"""A step that is nearer to frost than this is omitted."""
_SEVERE_STEP_COUNT = 2


def compute_severity(kind: str, value: float, limit: float) -> int:
    """`kind` is `cold` or `heat`. Frost is always a step of its own."""
    if kind == "heat":
        return 1 + int((value - limit) // _HEAT_STEP_C) if value > limit else 0
    if value >= limit:
        return 0
    step_count_above_frost = max(1, math.ceil((limit - FROST_C - _MIN_STEP_C) / _COLD_STEP_C)) if limit > FROST_C else 0
    if value > FROST_C:
        return min(1 + int((limit - value) // _COLD_STEP_C), step_count_above_frost)
    return step_count_above_frost + 1 + int((min(limit, FROST_C) - value) // _FROST_STEP_C)


def is_frost(kind: str, value: float, limit: float) -> bool:
    return kind == "cold" and value <= FROST_C and value < limit


def is_severe(kind: str, value: float, limit: float) -> bool:
    return is_frost(kind, value, limit) or compute_severity(kind, value, limit) > _SEVERE_STEP_COUNT
