"""The options for the crop and for the limits of its risks."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from cloche.climate import crops
from cloche.climate.limits import LIMIT_SPECS
from cloche.errors import InputError
from cloche.messages import Option
from cloche.report.temperature import convert_to_celsius, convert_to_fahrenheit

_UNIT_PATTERNS = frozendict({"°C": "[cf]", "hours": "h"})
"""The suffixes that a limit accepts, where they are not its unit in lower case."""


def _declare_option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text, rich_help_panel="Crop and limits", show_default=False)


Crop = Annotated[
    str | None,
    _declare_option("NAME|FILE", "tomato, cucumber, pepper, strawberry, grape, lettuce, or your own .toml file."),
]
Stage = Annotated[str | None, _declare_option("NAME", "The crop's growth stage, such as flowering.")]


@dataclass(frozen=True)
class LimitOptions:
    """The text given for each limit of `LIMIT_SPECS`."""

    cold: Annotated[
        str | None, _declare_option("TEMP", "Warn below this temperature: 5, 5C or 41F. Any limit may be 'off'.")
    ] = None
    heat: Annotated[str | None, _declare_option("TEMP", "Warn above this temperature.")] = None
    humid: Annotated[str | None, _declare_option("RH", "Warn of a spell above this humidity, in %.")] = None
    humid_hours: Annotated[str | None, _declare_option("HOURS", "How long a humid spell must last.")] = None
    condensation: Annotated[
        str | None, _declare_option("DEGREES", "Warn when leaves come this near the dew point.")
    ] = None
    dry: Annotated[str | None, _declare_option("KPA", "Warn above this leaf VPD.")] = None
    leaf_offset: Annotated[
        str | None, _declare_option("DEGREES", "How much warmer leaves are than the air; -1 if cooler.")
    ] = None

    def parse_overrides(self, fahrenheit: bool) -> dict[str, float | None]:
        """Return the given limits in the units of `Limits`. With `fahrenheit`, degrees without a unit are °F."""
        return {name: _parse_limit(name, text, fahrenheit) for name, text in asdict(self).items() if text is not None}


def load_crop_profile(crop: str | None) -> crops.Profile | None:
    """Return the built-in profile that `crop` names, or read it if it is a .toml file."""
    if crop is None:
        return None
    return crops.read_profile(crop) if crop.lower().endswith(".toml") else crops.get_profile(crop)


def check_limits(
    crop: crops.Profile | None, stage: str | None, overrides: Mapping[str, float | None], fahrenheit: bool
) -> None:
    """Raise if `overrides` are invalid or conflict with the crop's limits. With `fahrenheit`, report them in °F."""
    profile = (crop or crops.get_profile()).get_stage(stage)
    cold, heat = (overrides.get(name, profile.values.get(name)) for name in ("cold", "heat"))
    if fahrenheit and cold is not None and heat is not None and cold >= heat:
        raise InputError(
            "cli.fahrenheit_limits_out_of_order", cold=convert_to_fahrenheit(cold), heat=convert_to_fahrenheit(heat)
        )
    profile.build_limits(**overrides)


def _parse_limit(name: str, text: str, fahrenheit: bool) -> float | None:
    normalized = text.strip().lower().replace("℃", "c").replace("℉", "f").replace("−", "-")
    if normalized == "off":
        return None
    spec = LIMIT_SPECS[name]
    unit_pattern = _UNIT_PATTERNS.get(spec.unit, re.escape(spec.unit.lower()))
    match = re.fullmatch(rf"([-+]?\d*[.,]?\d+)\s*°?({unit_pattern})?", normalized)
    if not match:
        raise InputError("cli.invalid_limit", option=Option(name), text=repr(text))
    value, unit = float(match[1].replace(",", ".")), match[2] or ("f" if fahrenheit else "c")
    if spec.unit != "°C" or unit != "f":
        return value
    minimum, maximum = (convert_to_fahrenheit(bound, spec.is_difference) for bound in (spec.minimum, spec.maximum))
    if not minimum <= value <= maximum:
        raise InputError(
            "cli.fahrenheit_limit_out_of_range", option=Option(name), value=value, minimum=minimum, maximum=maximum
        )
    return convert_to_celsius(value, spec.is_difference)
