"""How a greenhouse follows the outdoor temperature, where its log has too few outdoor readings to learn that.

The rule: an unheated house is about as cold as the outside at night, and follows it fully; a controlled house follows
it little. The two are told apart by the indoor log alone: an unheated house has a wide daily range, or cool nightly
lows that vary from day to day. Whatever outdoor readings there are correct the assumed night-time offset.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY, HOUR

CONTROLLED_COUPLING = 0.15
"""°C indoors for each °C outdoors. An unheated house has 1."""
LOW_VARIATION_RANGE_C = (0.6, 1.5)
"""The mean change between nightly lows, from a controlled house to an unheated one."""
DAILY_RANGE_RANGE_C = (11, 15)
"""The median daily range, likewise."""
COOL_LOW_RANGE_C = (12, 16)
"""The median nightly low, from one that few heated crops are held at to one that most are."""
TRUSTED_SHIFT_C = 5
"""A smaller shift is within the rule's own error, and is shrunk in proportion."""
UNHEATED_OFFSET_C = 0.5
"""Indoors minus outdoors at the night's low."""
OFFSET_PRIOR_H = 3
"""`UNHEATED_OFFSET_C` weighs as much as this many hours of outdoor readings at night."""
RANGE_RATIO, RANGE_RATIO_TOLERANCE = 0.6, 0.4
"""The outdoor rise above the night's low for each °C of the indoor rise, and how far houses differ from that."""
NIGHT_TOLERANCE_C = 0.7
RESPONSE_TIME = 1.5 * HOUR
BASE_UNCERTAINTY_C, RELATIVE_UNCERTAINTY = 1.5, 0.25


class PriorResponse(NamedTuple):
    """Arrays of (step), in °C."""

    shift: Array
    """To add to a forecast from the log alone."""
    uncertainty: Array
    """The half-width of the 80 % interval that the rule adds."""


def estimate_prior_response(
    indoor: Array, outdoor: Array, center: Array, forecast: Array, step: pd.Timedelta
) -> PriorResponse:
    """Estimate the effect of the outdoor temperature `forecast` (step) on the indoor forecast `center` (step).

    `indoor` and `outdoor` are the recent readings at every `step`, with NaN for gaps. The last outdoor one is finite.
    """
    steps_per_day = round(DAY / step)
    unheated = _estimate_unheated_weight(indoor, steps_per_day)
    coupling = CONTROLLED_COUPLING + (1 - CONTROLLED_COUPLING) * unheated
    # A horizon of less than a day may not include the night.
    low = center.min() if len(center) >= steps_per_day else min(center.min(), np.nanmin(indoor[-steps_per_day:]))

    # Each pair of readings gives the offset, the more surely the nearer the house is to that day's low.
    indoor = np.append(indoor[:-1], indoor[np.isfinite(indoor)][-1])
    recent_low = pd.Series(indoor).rolling(steps_per_day, min_periods=1).min().to_numpy()
    rises = indoor - recent_low
    offsets = recent_low + RANGE_RATIO * rises - outdoor
    hours = np.append(np.full(len(indoor) - 1, step / HOUR), 1)
    weights = np.where(np.isfinite(offsets), hours / (1 + RANGE_RATIO_TOLERANCE * rises / NIGHT_TOLERANCE_C) ** 2, 0)
    prior_weight = OFFSET_PRIOR_H * unheated
    offset = (np.nansum(weights * offsets) + prior_weight * UNHEATED_OFFSET_C) / (weights.sum() + prior_weight)

    # By day the usual outdoor temperature is uncertain, so only the part of the anomaly beyond that counts.
    anomaly = forecast - (low - offset + RANGE_RATIO * (center - low))
    tolerance = RANGE_RATIO_TOLERANCE * (center - low)
    onset = 1 - np.exp(-np.arange(1, len(center) + 1) * (step / RESPONSE_TIME))
    shift = coupling * onset * (anomaly - anomaly.clip(-tolerance, tolerance))
    uncertainty = onset * (BASE_UNCERTAINTY_C * coupling + RELATIVE_UNCERTAINTY * abs(shift))
    return PriorResponse(shift * np.minimum(abs(shift) / TRUSTED_SHIFT_C, 1), uncertainty)


def _estimate_unheated_weight(indoor: Array, steps_per_day: int) -> float:
    """Return 1 for a house that looks unheated, or has too few days to tell, and 0 for a controlled one."""
    days = np.concatenate([np.full(-len(indoor) % steps_per_day, np.nan), indoor]).reshape(-1, steps_per_day)
    days = days[np.isfinite(days).mean(axis=1) > 0.7]
    if len(days) < 3:
        return 1.0
    lows = np.nanmin(days, axis=1)
    by_range = np.interp(np.median(np.nanmax(days, axis=1) - lows), DAILY_RANGE_RANGE_C, (0, 1))
    # Warm nights that vary are more likely a changing set-point.
    by_lows = np.interp(abs(np.diff(lows)).mean(), LOW_VARIATION_RANGE_C, (0, 1))
    return float(max(by_range, by_lows * np.interp(np.median(lows), COOL_LOW_RANGE_C, (1, 0))))
