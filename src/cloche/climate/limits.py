"""The limits at which a crop's risks begin, and the one table of their units and valid ranges."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from cloche.errors import InputError


@dataclass(frozen=True)
class LimitSpec:
    """A numeric field of `Limits`. A value outside its range is most likely in another unit."""

    minimum: float
    maximum: float
    unit: str
    direction: int = 0
    """-1 if its risk lies below it, 1 if above it, and 0 if it only qualifies another limit."""
    is_difference: bool = False
    """Whether it is a temperature difference, which converts to °F without the offset of 32."""


LIMIT_SPECS = frozendict(
    cold=LimitSpec(-40, 40, "°C", direction=-1),
    heat=LimitSpec(0, 60, "°C", direction=1),
    humid=LimitSpec(10, 99.9, "%", direction=1),
    humid_hours=LimitSpec(0, 48, "hours"),
    condensation=LimitSpec(-5, 10, "°C", direction=-1, is_difference=True),
    dry=LimitSpec(0.1, 10, "kPa", direction=1),
    leaf_offset=LimitSpec(-10, 10, "°C", is_difference=True),
)
RISK_KINDS = tuple(name for name, spec in LIMIT_SPECS.items() if spec.direction)
"""The risks, each named after its limit. These limits may be None."""


@dataclass(frozen=True)
class Limits:
    """Where each risk begins. A risk whose limit is None is not assessed."""

    cold: float | None = None
    """°C."""
    heat: float | None = None
    """°C."""
    humid: float | None = None
    """% RH."""
    humid_hours: float = 0.0
    """How long RH must stay above `humid` without interruption."""
    condensation: float | None = None
    """°C: how near the dew point a leaf may come."""
    dry: float | None = None
    """kPa of leaf VPD."""
    leaf_offset: float = 0.0
    """°C by which leaves are warmer than the air."""
    rh_aim: tuple[float, float] | None = None
    """The RH range that suits a growth stage. It is displayed, but raises no warning."""

    def __post_init__(self) -> None:
        for name, spec in LIMIT_SPECS.items():
            value = getattr(self, name)
            if not (_is_in_range(value, spec.minimum, spec.maximum) or (value is None and name in RISK_KINDS)):
                raise InputError(
                    "climate.limit_out_of_range",
                    name=name,
                    value=f"{value:.4g}" if isinstance(value, float) else repr(value),
                    minimum=spec.minimum,
                    maximum=spec.maximum,
                    unit=spec.unit,
                )
        if self.cold is not None and self.heat is not None and self.cold >= self.heat:
            raise InputError("climate.cold_above_heat", cold=self.cold, heat=self.heat)
        if (aim := self.rh_aim) is not None:
            if not (isinstance(aim, list | tuple) and len(aim) == 2 and all(_is_in_range(end, 0, 100) for end in aim)):
                raise InputError("climate.invalid_rh_aim", value=repr(aim))
            object.__setattr__(self, "rh_aim", tuple(sorted(aim)))


def _is_in_range(value: Any, minimum: float, maximum: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and minimum <= float(value) <= maximum
