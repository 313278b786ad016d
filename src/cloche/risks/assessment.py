"""The probability, timing and severity of each risk, estimated from whole sample paths."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from cloche.arrays import Array
from cloche.climate import air
from cloche.climate.limits import LIMIT_SPECS, Limits
from cloche.durations import DAY

type Grade = Literal["likely", "possible", "cannot_tell", "unlikely"]
type Paths = Mapping[str, pd.DataFrame]
"""By target, a frame with a row for each forecast step and a column for each sample path."""

MIN_LIKELY_CHANCE, MIN_POSSIBLE_CHANCE = 0.475, 0.175
"""The smallest probabilities that round to 50 % and to 20 %."""
MAX_FILLED_GAP = pd.Timedelta(minutes=30)
"""A gap in the readings up to this long does not end an ongoing event."""
MAX_ELAPSED_DURATION = pd.Timedelta(days=14)
"""How much of the log is searched for the start of an ongoing event."""
PEAK_MERGE_WINDOW = pd.Timedelta(hours=2)
"""Peaks that are no further apart than this count as one."""
MIN_TROUGH_DEPTH = 0.01
"""As a fraction of the paths. A shallower trough between two peaks is sampling noise."""
MIN_EXTREME_PERIOD = pd.Timedelta(hours=2)
"""The time of an extreme is given as a period if it is at least this uncertain."""

_INPUT_COLUMNS = ("air_temp", "air_rh")


@dataclass(frozen=True)
class Risk:
    """One risk over the horizon or a part of it, however unlikely. Values are in the unit of `quantity`."""

    kind: str
    """One of `climate.limits.RISK_KINDS`."""
    quantity: str
    """air_temp, air_rh, vpd, leaf_vpd, or leaf_margin: the °C by which leaves are above the dew point."""
    limit: float
    needs: pd.Timedelta
    """How long the limit must be exceeded continuously. Zero means that one step is enough."""
    chance: float
    """The fraction of the paths in which the event occurs. It is 1 if `current` is set."""
    extreme: float
    """The expected lowest or highest value: the median of the paths' extremes, within the range at its time."""
    extreme_time: pd.Timestamp
    start: pd.Timestamp | None
    """The median start over the paths in which the event occurs, at most `extreme_time`. None if it occurs in none."""
    length: pd.Timedelta | None
    """The median total duration over the same paths, including the elapsed part of an ongoing event."""
    ongoing: bool
    """Whether the latest readings exceed the limit already, and at least half of the paths continue the event."""
    peaks: tuple[Risk, ...] = ()
    """If the risk has separate peaks, as this evening and at dawn: each significant one, in time order."""
    extreme_period: tuple[pd.Timestamp, pd.Timestamp] | None = None
    """The period around `extreme_time` in which the extreme is expected, if its time is uncertain."""
    current: float | None = None
    """The latest reading, if the event is occurring already."""
    is_undecided: bool = False
    """Whether a caution removes the grounds for calling it unlikely."""

    @property
    def percent(self) -> int:
        """`chance` to the nearest 5 %, which is the precision that the paths support."""
        return 5 * math.floor(20 * self.chance + 0.5)

    @property
    def grade(self) -> Grade:
        """`likely` from 50 %, `possible` from 20 %, and otherwise `unlikely`, or `cannot_tell` under a caution."""
        if self.chance >= MIN_LIKELY_CHANCE:
            return "likely"
        if self.chance >= MIN_POSSIBLE_CHANCE:
            return "possible"
        return "cannot_tell" if self.is_undecided else "unlikely"

    @property
    def is_raised(self) -> bool:
        """Whether it is possible or likely."""
        return self.chance >= MIN_POSSIBLE_CHANCE

    def to_document(self) -> dict[str, Any]:
        """Return the risk in JSON's types: times in ISO 8601, durations in minutes.

        The service stores these documents, so a key must never change.
        """
        return {
            "kind": self.kind,
            "quantity": self.quantity,
            "limit": self.limit,
            "needs": self.needs.total_seconds() / 60,
            "chance": self.chance,
            "extreme": self.extreme if math.isfinite(self.extreme) else None,
            "extreme_time": self.extreme_time.isoformat(),
            "start": None if self.start is None else self.start.isoformat(),
            "length": None if self.length is None else self.length.total_seconds() / 60,
            "ongoing": self.ongoing,
            "peaks": [peak.to_document() for peak in self.peaks],
            "extreme_period": self.extreme_period and [time.isoformat() for time in self.extreme_period],
            "current": self.current,
            "grade": self.grade,
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        """Invert `to_document`. Documents that older releases stored lack the keys from `peaks` on."""
        period = document.get("extreme_period")
        return cls(
            kind=document["kind"],
            quantity=document["quantity"],
            limit=document["limit"],
            needs=pd.Timedelta(minutes=document["needs"]),
            chance=document["chance"],
            extreme=math.nan if document["extreme"] is None else document["extreme"],
            extreme_time=pd.Timestamp(document["extreme_time"]),
            start=None if document["start"] is None else pd.Timestamp(document["start"]),
            length=None if document["length"] is None else pd.Timedelta(minutes=document["length"]),
            ongoing=document["ongoing"],
            peaks=tuple(map(cls.from_document, document.get("peaks", ()))),
            extreme_period=period and (pd.Timestamp(period[0]), pd.Timestamp(period[1])),
            current=document.get("current"),
            is_undecided=document.get("grade") == "cannot_tell",
        )


def trace_events(
    paths: Paths,
    start: pd.Timestamp,
    limits: Limits,
    log: pd.DataFrame | None = None,
    ranges: pd.DataFrame | None = None,
) -> list[EventPaths]:
    """Find each risk's events in `paths`, whose first row is one step after `start`, in the order of `RISK_KINDS`.

    With `log`, an ongoing event includes its elapsed duration. A risk is omitted if its limit is None, if `paths` lack
    its quantities, or if its minimum duration cannot be reached within the horizon. `ranges` is the forecast's
    frame, whose `_lower` and `_upper` columns the extremes must not contradict.
    """
    times = pd.DatetimeIndex(next(iter(paths.values())).index)
    step = times[0] - start
    path_values = {target: paths[target].to_numpy() for target in _INPUT_COLUMNS if target in paths}
    predicted = _add_leaf_quantities(path_values, limits.leaf_offset)
    measured = _add_leaf_quantities(_select_recent_readings(log, start, step), limits.leaf_offset)
    events = []
    for kind, quantity in get_monitored_quantities(limits.leaf_offset).items():
        limit, values = getattr(limits, kind), predicted.get(quantity)
        if limit is None or values is None:
            continue
        min_duration = pd.Timedelta(hours=limits.humid_hours if kind == "humid" else 0)
        min_steps = max(1, math.ceil(min_duration / step))
        elapsed_steps = 0
        if quantity in measured:
            elapsed_steps = int(np.cumprod(_flag_exceedances(kind, measured[quantity], limit)[::-1]).sum())
        if elapsed_steps + len(times) < min_steps:
            continue
        bounds = np.full((len(times), 2), [-np.inf, np.inf])
        if ranges is not None:
            bounds = np.column_stack([ranges[f"{quantity}_lower"], ranges[f"{quantity}_upper"]])
        events.append(
            EventPaths(
                kind=kind,
                quantity=quantity,
                limit=float(limit),
                min_duration=min_duration,
                times=times,
                step=step,
                values=values,
                bounds=bounds,
                in_event=_flag_events(_flag_exceedances(kind, values, limit), elapsed_steps, min_steps),
                elapsed_steps=elapsed_steps,
                current=round(float(measured[quantity][-1]), 3) if elapsed_steps >= min_steps else None,
            )
        )
    return events


def get_monitored_quantities(leaf_offset: float) -> dict[str, str]:
    """Return, by risk kind, the quantity that its limit applies to. Without an offset, leaf VPD is the air's VPD."""
    vpd = "leaf_vpd" if leaf_offset else "vpd"
    return {"cold": "air_temp", "heat": "air_temp", "humid": "air_rh", "condensation": "leaf_margin", "dry": vpd}


def _add_leaf_quantities(values: Mapping[str, Array], leaf_offset: float) -> Mapping[str, Array]:
    """Add the quantities of the condensation and dry risks to `values`, if it has `air_temp` and `air_rh`."""
    if "air_temp" not in values or "air_rh" not in values:
        return values
    temperature, rh, quantities = values["air_temp"], values["air_rh"], get_monitored_quantities(leaf_offset)
    return {
        **values,
        quantities["condensation"]: air.compute_leaf_margin(temperature, rh, leaf_offset),
        quantities["dry"]: air.leaf_vpd(temperature, rh, leaf_offset),
    }


@dataclass(frozen=True, eq=False)
class EventPaths:
    """One risk along the sample paths. Arrays have the shape (step, path)."""

    kind: str
    quantity: str
    limit: float
    min_duration: pd.Timedelta
    times: pd.DatetimeIndex
    step: pd.Timedelta
    values: Array
    bounds: Array
    """(step, 2): the lower and upper ends of the forecast's range."""
    in_event: Array
    elapsed_steps: int
    """For how many steps up to the forecast's start the readings have exceeded the limit."""
    current: float | None
    """The latest reading, if the event is occurring already."""

    @property
    def has_unfinished_spell(self) -> bool:
        """Whether enough paths to make the risk possible end past the limit, but too briefly to be an event yet."""
        is_unfinished = _flag_exceedances(self.kind, self.values[-1], self.limit) & ~self.in_event[-1]
        return bool(is_unfinished.mean() >= MIN_POSSIBLE_CHANCE)

    def summarize_period(self, steps: slice) -> Risk:
        """Return the risk over `steps`, without peaks."""
        start_index, stop_index, _ = steps.indices(len(self.times))
        risk = self._summarize_steps(start_index, stop_index)
        if start_index or self.current is None:
            return risk
        elapsed = self.elapsed_steps * self.step
        length = max(risk.length or self.step, elapsed)
        return replace(
            risk, chance=1.0, start=self.times[0] - elapsed, length=length, ongoing=True, current=self.current
        )

    def summarize_first_day(self) -> Risk:
        """Return the risk over the steps that begin in the first 24 hours, with its peaks if it has several."""
        step_count = min(math.ceil(DAY / self.step), len(self.times))
        overall = self.summarize_period(slice(step_count))
        if self.in_event[:step_count].any(axis=0).mean() < MIN_POSSIBLE_CHANCE:
            return overall
        # An exceedance that is too short to be an event still forms a peak, whose extreme is not the next peak's.
        exceedances = _flag_exceedances(self.kind, self.values[:step_count], self.limit)
        fractions = pd.Series(np.mean([exceedances, self.in_event[:step_count]], axis=(0, 2)))
        window_steps = PEAK_MERGE_WINDOW // self.step + 1
        troughs = _find_troughs(fractions.rolling(window_steps, min_periods=1, center=True).max().to_numpy())
        if not troughs:
            return overall
        peaks = [self._summarize_steps(*bounds) for bounds in pairwise([0, *troughs, step_count])]
        min_chance = min(MIN_POSSIBLE_CHANCE, max(peak.chance for peak in peaks) / 2)
        return replace(overall, peaks=tuple(peak for peak in peaks if peak.chance >= min_chance))

    def _summarize_steps(self, start_index: int, stop_index: int) -> Risk:
        steps, direction = slice(start_index, stop_index), LIMIT_SPECS[self.kind].direction
        times, elapsed_steps = self.times[steps], 0 if start_index else self.elapsed_steps
        severity, has_event = direction * self.values[steps], self.in_event[steps].any(axis=0)
        in_event, chance = self.in_event[steps, has_event], float(has_event.mean())
        start = duration = None
        if in_event.size:
            prior_steps = elapsed_steps * in_event[0]
            start = times[0] + _compute_low_median(in_event.argmax(axis=0) - prior_steps) * self.step
            duration = _compute_low_median(in_event.sum(axis=0) + prior_steps) * self.step
        bounds = np.sort(direction * self.bounds[steps], axis=1)
        first_index = 0
        if self.min_duration and start is not None and chance >= MIN_POSSIBLE_CHANCE:
            # A higher value before a sustained event starts is no part of it.
            first_index = int(times.searchsorted(start))
        extreme, index, period = _locate_extreme(severity[first_index:], bounds[first_index:])
        if chance >= MIN_LIKELY_CHANCE:
            # A chance that is shown as 50 % or more must not stand beside an extreme that is within the limit.
            extreme = max(extreme, direction * self.limit)
        extreme_time, period_start, period_end = (times[first_index + offset] for offset in (index, *period))
        if start is not None:
            start = min(start, extreme_time)
            period_start = max(period_start, start) if chance >= MIN_POSSIBLE_CHANCE else period_start
        return Risk(
            kind=self.kind,
            quantity=self.quantity,
            limit=self.limit,
            needs=self.min_duration,
            chance=chance,
            extreme=direction * extreme,
            extreme_time=extreme_time,
            start=start,
            length=duration,
            ongoing=elapsed_steps > 0 and 2 * int(in_event[0].sum()) >= severity.shape[1],
            extreme_period=(period_start, period_end) if period_end - period_start >= MIN_EXTREME_PERIOD else None,
        )


def _locate_extreme(severity: Array, bounds: Array) -> tuple[float, int, tuple[int, int]]:
    """Return the expected maximum of `severity` (step, path), its step, and the first and last steps of its period.

    The step is the one with the highest mean among those whose `bounds` (step, 2) contain the maximum.
    """
    maximum = min(float(np.median(severity.max(axis=0))), float(bounds[:, 1].max()))
    is_covered = bounds[:, 1] >= maximum
    index = int(np.where(is_covered, severity.mean(axis=1), -np.inf).argmax())
    maximum = max(maximum, float(bounds[index, 0]))
    uncovered = np.flatnonzero(~is_covered | (bounds[:, 0] > maximum))
    first = int(uncovered[uncovered < index].max(initial=-1)) + 1
    stop = int(uncovered[uncovered > index].min(initial=len(bounds)))
    quartiles = first + np.quantile(severity[first:stop].argmax(axis=0), [0.25, 0.75], method="nearest")
    return maximum, index, (min(int(quartiles[0]), index), max(int(quartiles[1]), index))


def _select_recent_readings(log: pd.DataFrame | None, end: pd.Timestamp, step: pd.Timedelta) -> dict[str, Array]:
    """Return temperature and RH at each `step` up to `end`, with short gaps filled forward."""
    if log is None:
        return {}
    row_indices = log.index.get_indexer(pd.date_range(end=end, periods=MAX_ELAPSED_DURATION // step, freq=step))
    columns = {name: log[name].to_numpy(float, na_value=np.nan) for name in _INPUT_COLUMNS if name in log}
    recent = pd.DataFrame(
        {name: np.where(row_indices < 0, np.nan, values[row_indices]) for name, values in columns.items()}
    )
    if step <= MAX_FILLED_GAP:
        recent = recent.ffill(limit=MAX_FILLED_GAP // step)
    return {name: recent[name].to_numpy() for name in columns}


def _flag_exceedances(kind: str, values: Array, limit: float) -> Array:
    """Flag the `values` that lie beyond `limit` in the direction of the risk `kind`."""
    direction = LIMIT_SPECS[kind].direction
    return direction * values > direction * limit


def _flag_events(exceedances: Array, elapsed_steps: int, min_steps: int) -> Array:
    """Flag the `exceedances` (step, path) that lie in a run of at least `min_steps`.

    A run that includes the first step also counts the `elapsed_steps` before it.
    """
    if min_steps == 1:
        return exceedances
    step_count = len(exceedances)
    indices = np.arange(step_count, dtype=np.int32)[:, None]
    index_before_run = np.maximum.accumulate(np.where(exceedances, -1 - elapsed_steps, indices), axis=0)
    index_after_run = np.minimum.accumulate(np.where(exceedances, step_count, indices)[::-1], axis=0)[::-1]
    return np.asarray(index_after_run - index_before_run - 1 >= min_steps)


def _find_troughs(fractions: Array) -> list[int]:
    """Return the indices of the minima of `fractions` that are at most half of the peaks on both sides."""
    lower_peak = np.minimum(np.maximum.accumulate(fractions), np.maximum.accumulate(fractions[::-1])[::-1])
    depths = np.where(fractions <= lower_peak / 2, lower_peak - fractions, 0)
    if depths.max() < MIN_TROUGH_DEPTH:
        return []
    index = int(depths.argmax())
    return [*_find_troughs(fractions[:index]), index, *(index + offset for offset in _find_troughs(fractions[index:]))]


def _compute_low_median(counts: Array) -> int:
    """Return a median that is one of `counts`: the midpoint between two nights is not a likely time for frost."""
    return int(np.sort(counts)[(len(counts) - 1) // 2])
