"""The options of advice: what it may vary, and what it must keep."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from cloche.errors import InputError
from cloche.messages import Option
from cloche.report.temperature import convert_to_celsius
lazy from cloche.quantities import get_quantity


def _declare_option(flag: str, help_text: str, **options: Any) -> Any:
    return typer.Option(flag, help=help_text, rich_help_panel="Advice", show_default=False, **options)


@dataclass(frozen=True)
class AdviceOptions:
    vary: Annotated[
        list[str] | None,
        _declare_option(
            "--vary",
            "Such as setpoint_heat=15:22; repeat for several. Otherwise what suits the house, within what it has done.",
            metavar="NAME=LOW:HIGH",
        ),
    ] = None
    max_chance: Annotated[
        float, _declare_option("--max-chance", "The chance to keep each risk under. Otherwise 0.1.", metavar="SHARE")
    ] = 0.1
    free_mean_temperature: Annotated[
        bool, _declare_option("--free-mean-temperature", "Let the day's mean temperature fall, to save more heat.")
    ] = False

    def parse_bounds(self, fahrenheit: bool) -> dict[str, tuple[float, float]] | None:
        """Return the bounds of `--vary` in the registry's units. With `fahrenheit`, temperatures are in °F."""
        bounds = {}
        for text in self.vary or ():
            name, _, ends = (part.strip().lower() for part in text.partition("="))
            try:
                low, high = map(float, ends.split(":"))
            except ValueError:
                raise InputError("advice.invalid_vary_text", option=Option("vary"), text=repr(text)) from None
            if name in bounds:
                raise InputError("advice.repeated_lever", name=name, option=Option("vary"))
            is_converted = fahrenheit and get_quantity(name).unit == "°C"
            bounds[name] = (convert_to_celsius(low), convert_to_celsius(high)) if is_converted else (low, high)
        return bounds or None
