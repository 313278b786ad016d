"""The what-if use case: the forecast under a plan beside the baseline's, and the differences between them."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from enum import StrEnum
from math import isfinite
from numbers import Real
from statistics import NormalDist

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.durations import HOUR
from cloche.errors import InputError
from cloche.forecasting.forecast import ForecastRequest, ForecastResult, run_forecast
from cloche.messages import Option

type Price = float | pd.Series
"""Per kWh of heat, in any currency. A series is indexed by time, and each of its rows holds until the next."""


class Measure(StrEnum):
    """The values appear in JSON, so they never change."""

    LOWEST_TEMP = "lowest_temp"
    MEAN_TEMP = "mean_temp"
    HIGHEST_TEMP = "highest_temp"
    MEAN_RH = "mean_rh"
    MEAN_CO2 = "mean_co2"
    HEAT = "heat_kwh_per_m2"
    TOTAL_HEAT = "heat_kwh"
    COST = "cost_per_m2"
    TOTAL_COST = "cost"


@dataclass(frozen=True)
class Difference:
    measure: Measure
    target: str
    """The column that it summarises."""
    baseline: float
    planned: float
    margin: float
    """Half the width of the range of `change`, at the request's level."""
    has_sure_sign: bool = False
    """Whether every draw of the effect has the sign of `change`."""

    @property
    def change(self) -> float:
        return self.planned - self.baseline

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of `change`. No plan saves more heat than the baseline uses."""
        floor = min(-self.baseline, self.change) if self.target == "heating" and self.baseline >= 0 else -np.inf
        low, high = max(self.change - self.margin, floor), self.change + self.margin
        if self.has_sure_sign:
            return (max(low, 0), high) if self.change > 0 else (low, min(high, 0))
        return low, high


@dataclass(frozen=True, eq=False)
class WhatIfRequest:
    forecast: ForecastRequest
    """Its `plan` is what the baseline is compared with. Without one, the result is the baseline's heat and cost."""
    _: KW_ONLY
    price: Price | None = None
    area: float | None = None
    """m² of floor."""
    description: tuple[str, ...] = ()
    """The plan in the user's terms: its file and its edits."""


@dataclass(frozen=True, eq=False)
class WhatIfResult:
    request: WhatIfRequest
    baseline: ForecastResult
    planned: ForecastResult
    differences: tuple[Difference, ...]

    @property
    def has_plan(self) -> bool:
        return self.request.forecast.plan is not None

    def get_difference(self, *measures: Measure) -> Difference | None:
        """Return the difference in the first of `measures` that the result has."""
        by_measure = {difference.measure: difference for difference in self.differences}
        return next((by_measure[measure] for measure in measures if measure in by_measure), None)


def run_what_if(request: WhatIfRequest) -> WhatIfResult:
    check_price_and_area(request.price, request.area)
    for name, value in {"price": request.price, "area": request.area}.items():
        if value is not None and "heating" not in request.forecast.model.task.targets:
            raise InputError("plans.heating_not_forecast", option=Option(name), target_option=Option("targets"))
    planned = run_forecast(request.forecast)
    baseline = planned if request.forecast.plan is None else run_forecast(replace(request.forecast, plan=None))
    return WhatIfResult(request, baseline, planned, tuple(_compute_differences(request, baseline, planned)))


def check_price_and_area(price: Price | None, area: float | None) -> None:
    if not (
        price is None or isinstance(price, pd.Series) or (isinstance(price, Real) and isfinite(price) and price >= 0)
    ):
        raise InputError("plans.invalid_price", option=Option("price"), value=repr(price))
    if not (area is None or (isinstance(area, Real) and isfinite(area) and area > 0)):
        raise InputError("plans.invalid_area", option=Option("area"), value=repr(area))


def _compute_differences(
    request: WhatIfRequest, baseline: ForecastResult, planned: ForecastResult
) -> Iterator[Difference]:
    times, step = pd.DatetimeIndex(planned.table.index), planned.model.task.step
    usual, effects = baseline.forecast.sample_effects(), planned.forecast.sample_effects()
    normal_score = NormalDist().inv_cdf((1 + planned.forecast.level) / 2)

    def compare(measure: Measure, target: str, summarise: Callable[[Array], Array]) -> Iterator[Difference]:
        if target in effects:
            usual_values, values = (summarise(draws[target][:, : len(times)]) for draws in (usual, effects))
            margin = normal_score * np.sqrt(np.mean((values[1:] - values[0]) ** 2))
            changes = values - usual_values[0]
            has_sure_sign = bool((changes * changes[0] >= 0).all() and changes[0])
            yield Difference(measure, target, float(usual_values[0]), float(values[0]), float(margin), has_sure_sign)

    def align_with_risk(kind: str, differences: Iterator[Difference]) -> Iterator[Difference]:
        """Take the extreme that each result states, so that one answer has one lowest and one highest temperature."""
        extremes = [value for result in (baseline, planned) if (value := result.find_extreme(kind)) is not None]
        for difference in differences:
            if len(extremes) != 2:
                yield difference
                continue
            has_sure_sign = difference.has_sure_sign and (extremes[1] - extremes[0]) * difference.change > 0
            yield replace(difference, baseline=extremes[0], planned=extremes[1], has_sure_sign=has_sure_sign)

    def weigh_steps(weights: Array | float) -> Callable[[Array], Array]:
        return lambda values: np.sum(values * weights, axis=1)

    compute_mean = weigh_steps(1 / len(times))
    yield from align_with_risk("cold", compare(Measure.LOWEST_TEMP, "air_temp", lambda values: values.min(axis=1)))
    yield from compare(Measure.MEAN_TEMP, "air_temp", compute_mean)
    yield from align_with_risk("heat", compare(Measure.HIGHEST_TEMP, "air_temp", lambda values: values.max(axis=1)))
    yield from compare(Measure.MEAN_RH, "air_rh", compute_mean)
    yield from compare(Measure.MEAN_CO2, "co2", compute_mean)
    kwh_per_watt, area = step / HOUR / 1000, request.area
    yield from compare(Measure.HEAT, "heating", weigh_steps(kwh_per_watt))
    if area is not None:
        yield from compare(Measure.TOTAL_HEAT, "heating", weigh_steps(area * kwh_per_watt))
    if request.price is not None:
        costs = sample_prices(request.price, times - step / 2) * kwh_per_watt * (area or 1)
        yield from compare(Measure.COST if area is None else Measure.TOTAL_COST, "heating", weigh_steps(costs))


def sample_prices(price: Price, times: pd.DatetimeIndex) -> Array | float:
    """Return the price at each of `times`. The last row of a series holds for as long as its longest other row."""
    if not isinstance(price, pd.Series):
        return price
    starts = price.index.sort_values()
    if (
        not isinstance(starts, pd.DatetimeIndex)
        or len(starts) < 2
        or (starts.tz is None) != (times.tz is None)
        or starts.has_duplicates
    ):
        raise InputError("plans.invalid_prices", option=Option("price"))
    prices = pd.to_numeric(price.sort_index(), errors="coerce").reindex(times, method="ffill").to_numpy(float)
    is_missing = ~np.isfinite(prices) | (times > starts[-1] + (starts[1:] - starts[:-1]).max())
    if is_missing.any():
        raise InputError("plans.missing_price", time=times[is_missing][0])
    return prices
