"""The search space: which levers advice may move, within which bounds, and at which times."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil, isfinite
from numbers import Real

import numpy as np

from cloche.advice.changes import DAY_MINUTES, Change, Schedule
from cloche.advice.controls import Control, PeriodControl, WindowControl
from cloche.arrays import Array
from cloche.errors import InputError
from cloche.messages import Option
from cloche.models.physics.levers import INACTIVE_SETPOINTS, OPENING_FAMILIES, Span
from cloche.models.physics.record import compute_recent_day
from cloche.models.physics.rollout import OUTPUTS
from cloche.models.physics.scenario import Scenario
from cloche.models.plans.frame import MINUTES_PER_STEP, check_values
from cloche.quantities import Range, get_family, get_quantity

type Bounds = Mapping[str, Range]
"""By lever or family of levers, the lowest and the highest value that advice may give it."""

RESOLUTIONS = frozendict(
    setpoint_heat=0.5,
    setpoint_vent=1.0,
    setpoint_vent_wind=1.0,
    setpoint_vent_min=5.0,
    setpoint_pipe_min=5.0,
    setpoint_deficit=0.5,
    setpoint_rh=5.0,
    heating=10.0,
)
"""Advised values are multiples of these."""
ADVISED_FAMILIES = ("screen", "vent", "fan", "pad")
DRYING_SETPOINTS = ("setpoint_vent_min", "setpoint_rh", "setpoint_deficit", "setpoint_vent")
OPENING_SHARES = (0.1, 0.25, 0.5, 0.75, 1)
MAX_PERIOD_COUNT, MIN_PERIOD_MINUTES = 4, 120
HEATER_PERIOD_MINUTES = 360
"""A power that holds the limit at dawn would overheat the evening, so a new heater has one for each such period."""
DARK_RADIATION, FROST_RADIATION = 20, 150
"""W/m². Light has no price here, so a screen closes only below the first or, against cold, below the second."""
SCREENED_RADIATION_QUANTILE = 0.98
"""It also closes in as much light as this quantile of the steps in which it was closed."""
MIN_ACTIVE_SHARE, ACTIVE_MARGIN = 0.02, 1.0
"""A house is heated if its air was within this many K of the inferred set-point for this share of the time."""


def check_bounds(bounds: object) -> None:
    """Raise for what is invalid in `bounds` whatever the log."""
    if not isinstance(bounds, Mapping) or not bounds:
        raise InputError("advice.invalid_vary", option=Option("vary"), value=repr(bounds))
    for name, ends in bounds.items():
        if not isinstance(name, str) or not (name in RESOLUTIONS or get_family(name) in ADVISED_FAMILIES):
            raise InputError("advice.unknown_lever", name=repr(name), choices=[*RESOLUTIONS, *ADVISED_FAMILIES])
        is_pair = isinstance(ends, tuple | list) and len(ends) == 2
        if not (is_pair and all(isinstance(end, Real) and isfinite(end) for end in ends) and ends[0] <= ends[1]):
            raise InputError("advice.invalid_bounds", name=name, value=repr(ends))


@dataclass(frozen=True, eq=False)
class Space:
    scenario: Scenario
    schedule: Schedule
    outputs: Array
    """(step, output): the rollout without advice."""
    prices: Array
    """At each step."""
    fahrenheit: bool = False
    """Whether temperatures are whole in °F."""
    named_levers: Collection[str] = ()
    """Those that the user gave bounds for."""
    heating_steps: Array | None = None
    """Whether the lever `heating` may change at each step. None allows every step."""

    @cached_property
    def is_heated(self) -> bool:
        """Steady lows alone are no evidence: a wall that stores heat gives them too."""
        course = self.scenario.course
        has_evidence = "heating" in course.record or "setpoint_heat" in self.named_levers
        is_active = course.settings["setpoint_heat"] > course.record["air_temp"] - ACTIVE_MARGIN
        return "setpoint_heat" in course.record or (has_evidence and bool(is_active.mean() > MIN_ACTIVE_SHARE))

    def measure_heated_share(self) -> float:
        """Return the share of the coming day in which the air is held at the heating set-point without advice."""
        temp = self.outputs[:, OUTPUTS.index("air_temp")].repeat(MINUTES_PER_STEP)
        return float((self.get_usual_values("setpoint_heat") > temp - ACTIVE_MARGIN).mean())

    def select_default_bounds(self, has_aim: bool) -> Bounds:
        """Return the levers that suit this house, each within what its log shows."""
        course, levers = self.scenario.course, self.schedule.levers
        openings = [family for family in OPENING_FAMILIES if levers.list_columns(family)]
        names = levers.list_thermal_screens()
        if self.is_heated:
            names = ["setpoint_heat", *names]
        if has_aim or not self.is_heated:
            logged_setpoints = [name for name in DRYING_SETPOINTS if name in course.record]
            names += logged_setpoints[:2] or openings
        bounds = {}
        for name in names:
            lever = levers.resolve_name(name)[0]
            span = levers.spans.get(lever) or Span.from_values(course.settings[lever])
            if span.high - span.low >= RESOLUTIONS.get(name, levers.get_notable_change(lever)):
                low, high = np.clip([span.low, span.high], *levers.get_range(lever)).tolist()
                bounds[name] = (low, high) if name in RESOLUTIONS else (0, self._round_position(lever, high))
        if not self.is_heated and not openings and "setpoint_vent" not in bounds:
            bounds["vent"] = (0, levers.get_scale("vent"))
        return bounds

    def check_ranges(self, bounds: Bounds) -> None:
        """Raise if the log's levers cannot take `bounds`."""
        levers = self.schedule.levers
        resolved = [lever for name in bounds for lever in levers.resolve_name(name)]
        for name, ends in bounds.items():
            for lever in levers.resolve_name(name):
                check_values(lever, np.array(ends), levers)
                if resolved.count(lever) > 1:
                    raise InputError("advice.repeated_lever", name=lever, option=Option("vary"))

    def build_controls(self, bounds: Bounds, goals: Collection[str]) -> list[Control]:
        """Return the controls for `bounds`. `goals` are the risks to lower, and `aim` for a range of RH.

        The set-points in `named_levers` are brought within their bounds even where that gains nothing.
        """
        controls: list[Control] = []
        for name, (low, high) in bounds.items():
            usual = self.get_usual_values(name)
            notable_change = self.schedule.levers.get_notable_change(self.schedule.levers.resolve_name(name)[0])
            if get_family(name) == "setpoint":
                limits = (low, high) if name in self.named_levers and self._has_setpoint(name) else (-np.inf, np.inf)
                values = self._list_round_values(name, low, high)
                controls.append(PeriodControl(name, values, self._period_boundaries, usual, notable_change, limits))
                continue
            for values, first, stop in self._list_windows(name, low, high, goals):
                boundaries = [minute for minute in self._list_clock_minutes(30) if first <= minute <= stop]
                if len(boundaries) > 1:
                    controls.append(WindowControl(name, values, boundaries, usual, notable_change))
        return controls

    def get_usual_values(self, name: str) -> Array:
        """Return the value of the lever `name`, or of the first of that family, at each minute without advice."""
        schedule, record = self.schedule, self.scenario.course.record
        lever = schedule.levers.resolve_name(name)[0]
        if lever in schedule.baseline:
            steps = schedule.baseline[lever]
        elif lever == "setpoint_vent_wind":
            steps = schedule.baseline["setpoint_vent"]
        elif lever in record and lever != "heating":
            steps = compute_recent_day(record[lever])
        elif lever in OUTPUTS:
            steps = self.outputs[:, OUTPUTS.index(lever)] * (schedule.levers.get_scale(lever) if lever == "vent" else 1)
        else:
            steps = np.full(len(self.outputs), INACTIVE_SETPOINTS.get(lever, 0.0))
        usual = steps.clip(*schedule.levers.get_range(lever)).repeat(MINUTES_PER_STEP)
        planned = schedule.planned.get(lever, usual)
        return np.where(np.isnan(planned), usual, planned)

    def compute_usual_mean(self, change: Change) -> float | None:
        """Return the lever's mean during `change` without advice, or None for a set-point that the house lacks."""
        name = change.name
        if get_family(name) == "setpoint" and not self._has_setpoint(name):
            return None
        return float(self.get_usual_values(name)[change.first : change.stop].mean())

    def get_full_scale(self, name: str) -> float | None:
        """Return the value of the lever `name` when it is fully open or on, or None if it is not a position."""
        levers = self.schedule.levers
        return None if name in RESOLUTIONS else levers.get_scale(levers.resolve_name(name)[0])

    def _has_setpoint(self, name: str) -> bool:
        """An unheated house has a heating set-point below any that a plan could give."""
        baseline, low = self.schedule.baseline, self.schedule.levers.get_range(name)[0]
        return name in self.schedule.planned or (name in baseline and bool(baseline[name].max() >= low))

    def _list_windows(
        self, name: str, low: float, high: float, goals: Collection[str]
    ) -> Iterator[tuple[list[float], int, int]]:
        """Yield the values that the equipment `name` may take, with the first and last minute of each window."""
        family, radiation = get_family(name), self.scenario.outdoors.radiation
        needs_airing = bool(set(goals) - {"cold"})
        noon = MINUTES_PER_STEP * int(radiation.argmax())
        noon_to_noon = [(0, noon), (noon, DAY_MINUTES)]
        if name == "heating":
            windows = noon_to_noon if self.heating_steps is None else self._split_runs(self.heating_steps)
            yield from ((self._list_round_values(name, low, high), *window) for window in windows)
        elif family == "screen":
            nights = self._find_nights(self._find_screen_radiation(name, "cold" in goals))
            yield from ((sorted({low, high} if needs_airing else {high}), *night) for night in nights)
            if "heat" in goals and name not in self.schedule.levers.list_thermal_screens():
                yield from (([high], *run) for run in _find_runs(radiation > FROST_RADIATION))
        else:
            lever, is_dark = self.schedule.levers.resolve_name(name)[0], radiation <= DARK_RADIATION
            if family != "pad" and ("cold" in goals or self.is_heated):
                yield from (([low], *part) for part in noon_to_noon)
            if needs_airing:
                shares = (self._round_position(lever, share * high) for share in OPENING_SHARES)
                values = sorted({low, high, *(value for value in shares if low < value < high)})
                runs = _find_runs(~is_dark) + (_find_runs(is_dark) if set(goals) - {"cold", "heat"} else [])
                yield from ((values, *run) for run in runs)

    def _split_runs(self, flags: Array) -> Iterator[tuple[int, int]]:
        """Yield the runs of steps in `flags`, split at whole hours into parts of about `HEATER_PERIOD_MINUTES`."""
        hours = np.array(self._list_clock_minutes(60))
        for first, stop in _find_runs(flags):
            cuts = np.linspace(first, stop, ceil((stop - first) / HEATER_PERIOD_MINUTES) + 1)[1:-1]
            yield from pairwise([first, *(int(hours[abs(hours - cut).argmin()]) for cut in cuts), stop])

    def _find_nights(self, max_radiation: float) -> list[tuple[int, int]]:
        """Return the runs of at most `max_radiation` that include darkness, unlike a passing cloud."""
        radiation = self.scenario.outdoors.radiation
        minutes = radiation.repeat(MINUTES_PER_STEP)
        runs = _find_runs(radiation <= max_radiation)
        return [(first, stop) for first, stop in runs if minutes[first:stop].min() <= DARK_RADIATION]

    def _find_screen_radiation(self, name: str, is_cold: bool) -> float:
        """Return the most sunshine, in W/m², in which the screen `name` may be closed to keep heat in."""
        course = self.scenario.course
        lever = course.levers.resolve_name(name)[0]
        is_closed = course.record.get(lever, np.zeros(course.step_count)) > 0.9 * course.levers.get_scale(lever)
        usual = np.quantile(course.outdoors.radiation[is_closed], SCREENED_RADIATION_QUANTILE) if is_closed.any() else 0
        return FROST_RADIATION if is_cold else float(np.clip(usual, DARK_RADIATION, FROST_RADIATION))

    def _list_round_values(self, name: str, low: float, high: float) -> list[float]:
        """Return the round values from `low` to `high` or, if there is none, their midpoint."""
        origin, step = 0.0, RESOLUTIONS[name]
        if self.fahrenheit and get_quantity(name).unit == "°C":
            origin, step = -32 / 1.8, 2 * step / 1.8
        multiples = np.arange(np.ceil((low - origin) / step - 1e-6), np.floor((high - origin) / step + 1e-6) + 1)
        return (origin + step * multiples).clip(low, high).tolist() or [(low + high) / 2]

    def _round_position(self, name: str, value: float) -> float:
        """Round a percentage to 5, a stage to 1, and a fraction to 0.05."""
        scale = self.schedule.levers.get_scale(name)
        step = 5 if scale >= 100 else 0.05 if get_family(name) in ("vent", "screen") else 1
        return min(round(step * round(value / step), 2), scale)

    def _list_clock_minutes(self, interval: int) -> list[int]:
        """Return the day's ends, and between them the minutes at which the clock shows a multiple of `interval`."""
        return sorted({0, *range(-self.schedule.start.minute % interval, DAY_MINUTES, interval), DAY_MINUTES})

    @cached_property
    def _period_boundaries(self) -> list[int]:
        """Split the day at whole hours into periods of like price, light and heating set-point, by Ward's method."""
        prices = self.prices / (abs(self.prices).mean() or 1)
        is_dark = self.scenario.outdoors.radiation <= DARK_RADIATION
        features = np.column_stack(
            [
                3 * prices.repeat(MINUTES_PER_STEP),
                is_dark.repeat(MINUTES_PER_STEP),
                self.get_usual_values("setpoint_heat") / 3,
            ]
        )
        boundaries = self._list_clock_minutes(60)
        while True:
            lengths = np.diff(boundaries)
            means = np.array([features[first:stop].mean(axis=0) for first, stop in pairwise(boundaries)])
            losses = (np.diff(means, axis=0) ** 2).sum(axis=1) / (1 / lengths[1:] + 1 / lengths[:-1])
            if len(lengths) <= MAX_PERIOD_COUNT:
                is_short = np.minimum(lengths[1:], lengths[:-1]) < MIN_PERIOD_MINUTES
                if not is_short.any():
                    return boundaries
                losses[~is_short] = np.inf
            del boundaries[1 + int(losses.argmin())]


def _find_runs(flags: Array) -> list[tuple[int, int]]:
    """Return the first and the last minute of each run of steps in `flags`."""
    edges = MINUTES_PER_STEP * np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))
