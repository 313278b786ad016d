"""Levers: the columns that a plan can set, what a log shows of each, and how they drive the physical model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from cloche.arrays import Array
from cloche.errors import InputError
from cloche.models.physics.outdoors import Outdoors
from cloche.models.physics.record import Record
from cloche.models.physics.rollout import Inputs
from cloche.quantities import Range, get_family, get_quantity

NOTABLE_CHANGES = frozendict(
    setpoint_heat=1.0,
    setpoint_vent=1.5,
    setpoint_vent_wind=1.5,
    setpoint_vent_min=3.0,
    setpoint_pipe_min=4.0,
    setpoint_co2=80.0,
    setpoint_deficit=0.7,
    setpoint_rh=4.0,
    heating=10.0,
)
"""For each lever that has a unit, about the smallest change whose effect a log shows."""
NOTABLE_POSITION_CHANGE = 0.15
INACTIVE_SETPOINTS = frozendict(
    setpoint_vent_min=0.0, setpoint_pipe_min=-50.0, setpoint_co2=0.0, setpoint_deficit=-5.0, setpoint_rh=130.0
)
"""Values at which they never act, for a log that lacks them."""
OPENING_FAMILIES = ("vent", "fan")
TIMETABLE_FAMILIES = ("screen", "lamps", "pad")
POSITION_FAMILIES = (*OPENING_FAMILIES, *TIMETABLE_FAMILIES)
SHADE_WORDS = ("shad", "black", "sun")
MAX_STAGE_COUNT = 10


def is_lever(name: str) -> bool:
    return name in NOTABLE_CHANGES or get_family(name) in POSITION_FAMILIES


def is_override(name: str) -> bool:
    """Return whether the controller moves `name`, except while a plan sets it."""
    return name == "heating" or get_family(name) in OPENING_FAMILIES


class Span(NamedTuple):
    """What a log shows of a lever. `low` and `high` leave out its rarest values."""

    low: float
    high: float
    maximum: float

    @classmethod
    def from_values(cls, values: Array) -> Self:
        return cls(*np.quantile(values[np.isfinite(values)], [0.01, 0.99, 1]).tolist())


@dataclass(frozen=True)
class Levers:
    spans: Mapping[str, Span]
    """Of those that the log has readings of."""

    def include_record(self, record: Record) -> Levers:
        """Return these levers and those of `record`, with spans that cover both."""
        spans = dict(self.spans)
        for name in filter(is_lever, record):
            new = Span.from_values(record[name])
            old = spans.get(name, new)
            spans[name] = Span(min(old.low, new.low), max(old.high, new.high), max(old.maximum, new.maximum))
        return Levers(spans)

    def list_columns(self, *families: str) -> list[str]:
        return [name for name in self.spans if get_family(name) in families]

    def list_thermal_screens(self) -> list[str]:
        return [name for name in self.list_columns("screen") if not _is_shade(name)]

    def get_scale(self, name: str) -> float:
        """Return the value of the position `name` when it is fully open or on: 1 for a switch, 100 for a percentage."""
        if name not in self.spans:
            return 100
        maximum = self.spans[name].maximum
        if get_family(name) not in ("vent", "screen") and maximum <= MAX_STAGE_COUNT:
            return max(float(np.ceil(maximum)), 1)
        return 1 if 0 < maximum <= 1 else max(maximum, 100)

    def get_range(self, name: str) -> Range:
        return get_quantity(name).valid_range if name in NOTABLE_CHANGES else (0, self.get_scale(name))

    def get_notable_change(self, name: str) -> float:
        return NOTABLE_CHANGES.get(name) or NOTABLE_POSITION_CHANGE * self.get_scale(name)

    def resolve_name(self, name: object) -> list[str]:
        """Return the levers that a plan's column `name` sets. A family's name sets all of its columns in the log."""
        if not isinstance(name, str) or not is_lever(name):
            raise InputError("plans.unknown_lever", name=repr(name), choices=[*NOTABLE_CHANGES, *POSITION_FAMILIES])
        if name in self.spans:
            return [name]
        if name in POSITION_FAMILIES and (members := self.list_columns(name)):
            return members
        # The share of the airflow that it would add to that of the logged openings is unknown.
        if get_family(name) in OPENING_FAMILIES and (openings := self.list_columns(*OPENING_FAMILIES)):
            raise InputError("plans.unknown_opening", name=name, choices=openings)
        return [name]

    def compute_opening(self, record: Record) -> Array | None:
        """Return the mean position of the vents and fans of `record`, from 0 to 1, or None if it has none."""
        positions = self._scale_positions(record, _select_names(record, *OPENING_FAMILIES))
        return np.mean(positions, axis=0) if positions else None

    def build_inputs(self, outdoors: Outdoors, settings: Record) -> Array:
        """Return (field of `Inputs`, step). `settings` have no gaps, except where an override leaves off."""
        zeros = np.zeros_like(outdoors.out_temp)

        def combine_positions(names: Iterable[str]) -> Array:
            return reduce(np.maximum, self._scale_positions(settings, names), zeros)

        screens = _select_names(settings, "screen")
        shades = list(filter(_is_shade, screens))
        opening_names = _select_names(settings, *OPENING_FAMILIES)
        openings = np.array([np.nan + zeros, *self._scale_positions(settings, opening_names)])
        logged_count = len(self.list_columns(*OPENING_FAMILIES))
        opening_count = max(logged_count, len(opening_names), 1)
        setpoints = {name: settings.get(name, value + zeros) for name, value in INACTIVE_SETPOINTS.items()}
        inputs = Inputs(
            **outdoors._asdict(),
            **setpoints,
            screen=combine_positions(name for name in screens if name not in shades),
            shade=combine_positions(shades),
            lamps=combine_positions(_select_names(settings, "lamps")),
            pad=combine_positions(_select_names(settings, "pad")),
            setpoint_heat=settings["setpoint_heat"],
            setpoint_vent=settings["setpoint_vent"],
            setpoint_vent_wind=settings.get("setpoint_vent_wind", settings["setpoint_vent"]),
            fixed_vent=np.nansum(openings, axis=0) / opening_count,
            controlled_vent=1 - np.isfinite(openings).sum(axis=0) / opening_count,
            unlogged_vent=zeros + (not logged_count),
            heating=settings.get("heating", np.nan + zeros),
        )
        return np.array(inputs)

    def _scale_positions(self, record: Record, names: Iterable[str]) -> list[Array]:
        return [(record[name] / self.get_scale(name)).clip(0, 1) for name in names]


def _is_shade(name: str) -> bool:
    return any(word in name for word in SHADE_WORDS)


def _select_names(record: Record, *families: str) -> list[str]:
    return [name for name in record if get_family(name) in families]
