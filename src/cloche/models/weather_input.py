"""A weather forecast as the input of one forecast: which columns are used, by which route, and with what cautions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.cautions import Caution, CautionKind
from cloche.durations import DAY, DAY_S
from cloche.frames import get_numeric_columns, get_valid_readings, to_datetime64
from cloche.models.contract import Outlook, Task
from cloche.models.diagnostics.history import MAX_READING_AGE
from cloche.models.physics.coming_weather import compute_max_temp_shrinkage
from cloche.quantities import DAYLIGHT_FACTORS
from cloche.weather.alignment import Series, estimate_clock_shift
from cloche.weather.bias import check_temperature_unit
from cloche.weather.cold_spell import estimate_cold_shift
from cloche.weather.interpolation import WeatherSeries
from cloche.weather.prior import estimate_prior_response

CONTEXT = 14 * DAY
MIN_OVERLAP = 4 * DAY
"""Members learn their response to a column from the context, which needs this many readings or half of the targets'."""
MAX_PROBE_DIFFERENCE_C = 8


@dataclass(frozen=True, eq=False)
class WeatherInput:
    task: Task
    log: pd.DataFrame
    """The rows that the model reads, with any columns that it was not trained on."""
    history: pd.DataFrame
    weather: WeatherSeries
    column_names: Sequence[str]
    """All that the weather forecast was given with."""
    is_supported: bool
    """Whether any member uses weather."""

    @cached_property
    def learned_columns(self) -> tuple[str, ...]:
        """The task's weather columns that the forecast supplies and that the context has enough readings of."""
        recent_values = self.history.to_numpy()[-(CONTEXT // self.task.step) :]
        counts = dict(zip(self.task.columns, np.isfinite(recent_values).sum(axis=0), strict=True))
        min_count = min(MIN_OVERLAP / self.task.step, max(counts[name] for name in self.task.targets) / 2)
        columns = self.task.weather_columns
        return tuple(name for name in columns if self.weather.find_source(name) and counts[name] >= min_count)

    @property
    def uses_prior(self) -> bool:
        """Whether the outdoor temperature reaches the forecast through `apply_prior`, and not through the members."""
        has_temperatures = "out_temp" in self.weather.series and "air_temp" in self.task.targets
        is_needed = self.is_supported and has_temperatures and "out_temp" not in self.learned_columns
        return is_needed and bool(self.history["air_temp"].count())

    def build_future(self) -> pd.DataFrame | None:
        """Return the `future` of `Method.predict`, or None if no column reaches the members."""
        if not self.learned_columns:
            return None
        columns = self.task.weather_columns
        values = np.column_stack([self.weather.interpolate(name, self._leads_s) for name in columns])
        values[:, [name not in self.learned_columns for name in columns]] = np.nan
        return self.task.build_future_frame(self.history.index[-1], values, columns)

    def apply_prior(self, outlook: Outlook, scale: Array) -> Outlook:
        """Shift and widen `air_temp` in `outlook`, whose spreads give an 80 % interval when multiplied by `scale`."""
        index, step = self.task.targets.index("air_temp"), self.task.step
        indoor = self.history["air_temp"].to_numpy()[-(CONTEXT // step) :]
        past_s = np.arange(1 - len(indoor), 1) * step.total_seconds()
        outdoor = np.interp(past_s, *self.weather.series["out_temp"], left=np.nan)
        if probe := self._get_readings("out_temp"):
            is_measured = np.isin(past_s, probe[0])
            outdoor[is_measured] = np.interp(past_s[is_measured], *probe)
        forecast = self.weather.interpolate("out_temp", self._leads_s)
        outdoor[-1] = forecast[0]
        center, below, above = (values.copy() for values in outlook)
        shift, uncertainty = estimate_prior_response(indoor, outdoor, center[:, index], forecast[1:], step)
        center[:, index] += shift * self.weather.flag_covered("out_temp", self._leads_s[1:])
        for spread in (below, above):
            spread[:, index] = np.hypot(spread[:, index], uncertainty / scale[:, index])
        return Outlook(center, below, above)

    def apply_cold_spell(self, outlook: Outlook, scale: Array) -> Outlook:
        """Lower `air_temp` in `outlook` where an unheated house meets unseen cold. The range keeps the former value."""
        if "out_temp" not in self.learned_columns or "air_temp" not in self.task.targets:
            return outlook
        index, step, leads_s = self.task.targets.index("air_temp"), self.task.step, self._leads_s[1:]
        indoor, outdoor = (self.history[name].to_numpy()[-(CONTEXT // step) :] for name in ("air_temp", "out_temp"))
        forecast = self.weather.interpolate("out_temp", leads_s)
        center, below, above = (values.copy() for values in outlook)
        # On later days the centre allows for a forecast that overstates the cold, and the range for one that does not.
        forecasts = np.array([forecast + compute_max_temp_shrinkage(leads_s), forecast])
        shifts = estimate_cold_shift(indoor, outdoor, center[:, index], forecasts, step)
        shift, full_shift = shifts * self.weather.flag_covered("out_temp", leads_s)
        center[:, index] += shift
        below[:, index] += (shift - full_shift) / scale[:, index]
        above[:, index] = np.maximum(above[:, index], -shift / scale[:, index])
        return Outlook(center, below, above)

    def get_outdoor_temperatures(self) -> pd.Series | None:
        """Return the forecast's own `out_temp` rows after the start, including those beyond the horizon."""
        if "out_temp" not in self.weather.series:
            return None
        times_s, values = self.weather.series["out_temp"]
        return pd.Series(values[times_s > 0], self.log.index[-1] + pd.to_timedelta(times_s[times_s > 0], "s"))

    def detect_cautions(self, model_name: str) -> Iterator[Caution]:
        """Yield the cautions about the weather forecast. Raise if its temperatures are plainly in °F."""
        if not self.is_supported:
            yield Caution(CautionKind.WEATHER_UNSUPPORTED, names=(model_name,))
            return
        yield from self._compare_with_log()
        used_columns = {self.weather.find_source(name) for name in self.learned_columns}
        if self.uses_prior:
            used_columns.add("out_temp")
            low = float(self.weather.interpolate("out_temp", self._leads_s).min())
            yield Caution(CautionKind.WEATHER_PRIOR, "out_temp", value=round(low, 2))
        if "out_temp" not in self.weather.series:
            yield Caution(CautionKind.WEATHER_LACKS_TEMPERATURE)
        if faulty_columns := self.weather.faulty_columns:
            yield Caution(CautionKind.WEATHER_COLUMNS_FAULTY, names=faulty_columns)
        unused_columns = [name for name in self.column_names if name not in {*used_columns, *faulty_columns}]
        if unused_columns and not self.weather.is_fetched:
            yield Caution(CautionKind.WEATHER_COLUMNS_UNUSED, names=tuple(unused_columns))

    def _compare_with_log(self) -> Iterator[Caution]:
        probe, series = self._get_readings("out_temp"), self.weather.series
        is_mismatched = False
        if probe and "out_temp" in series and -probe[0][-1] <= MAX_READING_AGE.total_seconds():
            forecast, measured = float(self.weather.interpolate("out_temp", probe[0][-1:])[0]), float(probe[1][-1])
            check_temperature_unit(forecast, measured)
            is_mismatched = abs(forecast - measured) > MAX_PROBE_DIFFERENCE_C
        shift = estimate_clock_shift(
            forecast_temp=_select_days(series.get("out_temp")),
            forecast_sun=_select_days(series.get(self.weather.find_source("out_radiation") or "")),
            outdoor_temp=probe,
            sun=next(filter(None, map(self._get_readings, DAYLIGHT_FACTORS)), None),
            indoor_temp=self._get_readings("air_temp"),
        )
        if shift is not None:
            yield Caution(CautionKind.WEATHER_SHIFTED, duration=shift)
        elif is_mismatched:
            yield Caution(CautionKind.WEATHER_MISMATCH, "out_temp", value=round(forecast, 2), reference=measured)

    def _get_readings(self, column: str) -> Series | None:
        """Return the log's valid readings of `column` within `CONTEXT`, or None if it has none."""
        if column not in self._log_columns:
            return None
        values = get_valid_readings(self.log, column)
        is_kept = np.isfinite(values) & (self._log_times_s > -CONTEXT.total_seconds())
        return (self._log_times_s[is_kept], values[is_kept]) if is_kept.any() else None

    @cached_property
    def _log_columns(self) -> list[str]:
        return get_numeric_columns(self.log)

    @cached_property
    def _log_times_s(self) -> Array:
        times = to_datetime64(self.log.index)
        return np.asarray((times - times[-1]) / np.timedelta64(1, "s"))

    @property
    def _leads_s(self) -> Array:
        return np.arange(self.task.steps + 1) * self.task.step.total_seconds()


def _select_days(series: Series | None, day_count: int = 4) -> Series | None:
    """Return the part of `series` within `day_count` days of the start."""
    if series is None:
        return None
    is_near = abs(series[0]) <= day_count * DAY_S
    return series[0][is_near], series[1][is_near]
