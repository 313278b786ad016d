"""How far an unheated greenhouse follows a forecast that is colder than any weather in its recent log.

Learned models trust a forecast only in part, and flatten beyond what they have seen. Both err on the warm side of a
first frost. But a house that has stayed a steady few degrees above the outside has nothing to keep it warmer.
"""

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import DAY
from cloche.weather.prior import RESPONSE_TIME

MIN_DAYS = 3
VARIATION_RATIO_RANGE = (0.6, 0.9)
"""The variation of the nightly lift over that of the nightly low, from an unheated house to a controlled one."""
NOVELTY_RANGE_C = (-1, 3)
"""How far a forecast lies under the lowest outdoor reading at that time of day, from no correction to the full one."""
LIFT_QUANTILE = 0.75


def estimate_cold_shift(indoor: Array, outdoor: Array, center: Array, forecast: Array, step: pd.Timedelta) -> Array:
    """Return what to add, at most 0 °C, to the indoor forecast `center` under each outdoor `forecast` (..., step).

    `indoor` and `outdoor` are the recent readings at every `step`, with NaN for gaps.
    """
    steps_per_day = round(DAY / step)
    pairs = np.where(np.isfinite(indoor + outdoor), [indoor, outdoor], np.nan)
    days = np.pad(pairs, ((0, 0), (-len(indoor) % steps_per_day, 0)), constant_values=np.nan)
    days = days.reshape(2, -1, steps_per_day)
    indoor_days, outdoor_days = days[:, np.isfinite(days[0]).mean(axis=1) > 0.7]
    if len(indoor_days) < MIN_DAYS:
        return np.zeros_like(forecast)
    lows, outdoor_lows = np.nanmin(indoor_days, axis=1), np.nanmin(outdoor_days, axis=1)
    unheated = np.interp((lows - outdoor_lows).std() / (lows.std() + 1e-9), VARIATION_RATIO_RANGE, (1, 0))
    slots = np.arange(len(center)) % steps_per_day
    novelty = np.interp(np.fmin.reduce(outdoor_days)[slots] - forecast, NOVELTY_RANGE_C, (0, 1))
    if not (unheated * novelty > 0).any():
        return np.zeros_like(forecast)
    lift = pd.DataFrame(indoor_days - outdoor_days).quantile(LIFT_QUANTILE).to_numpy()[slots]
    onset = 1 - np.exp(-np.arange(1, len(center) + 1) * (step / RESPONSE_TIME))
    return np.asarray(np.nan_to_num(unheated * novelty * onset * np.minimum(forecast + lift - center, 0)))
