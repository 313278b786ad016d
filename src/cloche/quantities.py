"""The registry of named columns: each one's kind, unit and valid range."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from math import inf

import numpy as np

from cloche.arrays import BoolArray, FloatArray

type Range = tuple[float, float]

UNBOUNDED: Range = (-inf, inf)


class Kind(Enum):
    TARGET = auto()
    """Indoor climate that is forecast by default."""
    INDOOR = auto()
    """Another indoor measurement."""
    WEATHER = auto()
    DERIVED = auto()
    """Computed from temperature and RH."""
    EQUIPMENT = auto()
    """A family of columns in the log's own scale: `vent` stands for `vent`, `vent_lee`, `vent_2` and so on."""
    SETPOINT = auto()
    """A controller's set-point, such as `setpoint_heat`. `setpoint` stands for the family's other columns."""
    ENERGY = auto()
    """Power per square metre of floor."""


@dataclass(frozen=True)
class Quantity:
    kind: Kind
    unit: str = ""
    decimals: int = 2
    """The number of decimals to display."""
    valid_range: Range = UNBOUNDED
    """Readings outside it are sensor faults."""
    clip_range: Range | None = None
    """Valid readings outside it, such as an RH of 103 %, are clipped to it."""
    physical_range: Range = UNBOUNDED
    """Forecasts are clipped to it."""
    spike_threshold: float = inf
    """The smallest jump between two readings that can be a spike."""
    stuck_hours: float = inf
    """How long a reading must stay constant for its sensor to count as stuck."""
    steady_range: Range = (inf, inf)
    """A range in which a constant reading is normal, as for saturated air or darkness."""
    reset_values: tuple[float, ...] = ()
    """Values that failing sensors report. They are faults when a jump reaches them."""
    is_difference: bool = False
    """Whether it is a temperature difference, which converts to °F without the offset of 32."""

    def clip(self, values: FloatArray) -> FloatArray:
        """Clip an estimate to the range that a cleaned reading can have."""
        return values.clip(*(self.clip_range or self.valid_range))


_TEMPERATURE = Quantity(Kind.TARGET, "°C", 1, (-50, 80), spike_threshold=6, stuck_hours=6, reset_values=(0, -40, -45))
_RH = Quantity(
    Kind.TARGET, "%", 0, (0.5, 105), (0, 100), (0, 100), spike_threshold=25, stuck_hours=6, steady_range=(94, 105)
)
_PAR = Quantity(Kind.INDOOR, "µmol/m²/s", 0, (-20, 3500), (0, 3500), (0, inf), stuck_hours=24, steady_range=(-20, 20))
_LIGHT = Quantity(
    Kind.INDOOR, "lux", 0, (-50, 250_000), (0, 250_000), (0, inf), stuck_hours=24, steady_range=(-50, 500)
)

QUANTITIES = frozendict(
    air_temp=_TEMPERATURE,
    out_temp=replace(_TEMPERATURE, kind=Kind.WEATHER, valid_range=(-65, 60)),
    air_rh=_RH,
    out_rh=replace(_RH, kind=Kind.WEATHER, stuck_hours=12, steady_range=(90, 105)),
    co2=Quantity(Kind.TARGET, "ppm", 0, (50, 9990), None, (0, inf), spike_threshold=600, stuck_hours=6),
    par=_PAR,
    out_par=replace(_PAR, kind=Kind.WEATHER, stuck_hours=6),
    light=_LIGHT,
    out_light=replace(_LIGHT, kind=Kind.WEATHER),
    out_radiation=Quantity(
        Kind.WEATHER, "W/m²", 0, (-30, 1800), (0, 1800), (0, inf), stuck_hours=6, steady_range=(-30, 15)
    ),
    out_wind=Quantity(Kind.WEATHER, "m/s", 1, (0, 75), None, (0, inf), stuck_hours=24, steady_range=(0, 1)),
    out_wind_direction=Quantity(Kind.WEATHER, "°", 2, (0, 360)),
    out_rain=Quantity(Kind.WEATHER, "mm", 2, (0, 900)),
    dew_point=Quantity(Kind.DERIVED, "°C", 1),
    leaf_margin=Quantity(Kind.DERIVED, "°C", 1, is_difference=True),
    vpd=Quantity(Kind.DERIVED, "kPa", 2),
    leaf_vpd=Quantity(Kind.DERIVED, "kPa", 2),
    humidity_deficit=Quantity(Kind.DERIVED, "g/m³", 1),
    absolute_humidity=Quantity(Kind.DERIVED, "g/m³", 1),
    # A header that names two kinds of equipment belongs to the earlier one.
    screen=Quantity(Kind.EQUIPMENT),
    fan=Quantity(Kind.EQUIPMENT),
    vent=Quantity(Kind.EQUIPMENT),
    pad=Quantity(Kind.EQUIPMENT),
    lamps=Quantity(Kind.EQUIPMENT),
    pipe=Quantity(Kind.EQUIPMENT),
    setpoint=Quantity(Kind.SETPOINT),
    setpoint_heat=Quantity(Kind.SETPOINT, "°C", 1, (-10, 40)),
    setpoint_vent=Quantity(Kind.SETPOINT, "°C", 1, (0, 50)),
    setpoint_vent_wind=Quantity(Kind.SETPOINT, "°C", 1, (0, 50)),
    setpoint_vent_min=Quantity(Kind.SETPOINT, "%", 0, (0, 100)),
    setpoint_pipe_min=Quantity(Kind.SETPOINT, "°C", 0, (0, 100)),
    setpoint_co2=Quantity(Kind.SETPOINT, "ppm", 0, (0, 3000)),
    setpoint_deficit=Quantity(Kind.SETPOINT, "g/m³", 1, (0, 30)),
    setpoint_rh=Quantity(Kind.SETPOINT, "%", 0, (0, 100)),
    heating=Quantity(Kind.ENERGY, "W/m²", 0, (0, 1000), None, (0, inf)),
)


def list_names(*kinds: Kind) -> tuple[str, ...]:
    return tuple(name for name, quantity in QUANTITIES.items() if quantity.kind in kinds)


TARGETS = list_names(Kind.TARGET)
EQUIPMENT = list_names(Kind.EQUIPMENT)
MEASURED_QUANTITIES = frozendict(
    {name: QUANTITIES[name] for name in list_names(Kind.TARGET, Kind.INDOOR, Kind.WEATHER)}
)
"""The columns that have a fixed name and unit in a log, and whose readings are checked against a range."""

DAYLIGHT_FACTORS = frozendict(out_radiation=1.0, out_par=2.0, out_light=120.0)
"""Daylight in each column's unit for 1 W/m² of global radiation, in order of preference."""

_NEGATIVE_CODES = (
    *(999999, 99999, 32768, 32767, 9999.9, 9999, 7999, 6999, 3276.8),
    *(1000, 999.9, 999, 888, 127, 99.99, 99.9, 99),
)
_POSITIVE_CODES = (999.9, 3276.7, 6553.5, 6999, 7777, 7999, 8888, 9999, 9999.9, 32767, 65535, 99999, 999999)
SENTINELS = np.array([*(-code for code in _NEGATIVE_CODES), *_POSITIVE_CODES])
"""The codes that loggers write for a missing reading."""

_UNREGISTERED = Quantity(Kind.INDOOR)


def get_quantity(column: str) -> Quantity:
    """Return the registry's entry for `column`. A user's own column has no unit and no bounds."""
    return QUANTITIES.get(column, _UNREGISTERED)


def get_family(column: str) -> str:
    """Return the first word of a column's name: `vent` for `vent_lee`."""
    return column.partition("_")[0]


def flag_impossible(column: str, values: FloatArray) -> BoolArray:
    """Flag the `values` that no sensor of `column` can report.

    In a column without a valid range, those are the sentinels that lie far outside all its other values. One or two
    large negative values count as sentinels too, if no other value is near them.
    """
    if column in MEASURED_QUANTITIES:
        low, high = MEASURED_QUANTITIES[column].valid_range
        return (values < low) | (values > high)
    flags = (values >= 999) | (values <= -99)
    if len(candidates := np.flatnonzero(flags)):
        codes = np.setdiff1d(values[candidates][values[candidates] < 0], SENTINELS)
        is_isolated = 0 < len(codes) <= 2 and codes.max() < 5 * np.fmin.reduce(values[~flags], initial=0)
        sentinels = np.r_[SENTINELS, codes] if is_isolated else SENTINELS
        flags[candidates] = np.isin(values[candidates], sentinels) | (np.abs(values[candidates]) > 1e30)
        sentinel_rows, others = np.flatnonzero(flags), values[~flags]
        floor, ceiling = 2 * np.fmin.reduce(others, initial=0), 2 * np.fmax.reduce(others, initial=0)
        flags[sentinel_rows] = (values[sentinel_rows] < floor) | (values[sentinel_rows] > ceiling)
    return flags
