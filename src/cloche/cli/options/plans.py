"""The options of a what-if: the plan, its edits, and the price of heat."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd

from cloche.report.temperature import convert_to_celsius
lazy from cloche.forecasting.forecast import ForecastRequest
lazy from cloche.forecasting.schedule_files import read_plan, read_prices
lazy from cloche.forecasting.what_if import WhatIfRequest, check_price_and_area
lazy from cloche.models.plans.edits import Edit, edit_plan
lazy from cloche.quantities import get_quantity


def _declare_option(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help_text, rich_help_panel="What if", show_default=False)


PipeCoefficient = Annotated[
    float | None,
    _declare_option(
        "--pipe-coefficient", "N", "W/m² of heat for each °C that the pipe is above the air. Otherwise 2.5."
    ),
]


@dataclass(frozen=True)
class PlanOptions:
    plan_path: Annotated[
        Path | None, _declare_option("--plan", "FILE", "A CSV file of the coming set-points or equipment positions.")
    ] = None
    changes: Annotated[
        list[str] | None,
        _declare_option(
            "--change", "EDIT", "Such as setpoint_heat-=2@18:00-06:00 or heating=0@23:00; repeat for several."
        ),
    ] = None
    price: Annotated[
        str | None, _declare_option("--price", "N|FILE", "The price of a kWh of heat, or a CSV file of prices by time.")
    ] = None
    area: Annotated[
        float | None, _declare_option("--area", "M2", "The floor area, for the whole house's heat and cost.")
    ] = None

    @property
    def is_given(self) -> bool:
        return self != PlanOptions()

    @property
    def paths(self) -> list[Path | str | None]:
        return [self.plan_path, self.price]

    def check_values(self) -> None:
        """Raise for what can be found invalid before the log is read."""
        self._parse_edits(fahrenheit=False)
        check_price_and_area(self._parse_flat_price(), self.area)

    def build_plan(self, log: pd.DataFrame, horizon: pd.Timedelta, fahrenheit: bool) -> pd.DataFrame | None:
        """Return the plan's file with the edits applied. With `fahrenheit`, the temperatures of both are in °F."""
        if self.plan_path is None and not self.changes:
            return None
        plan = None if self.plan_path is None else read_plan(self.plan_path, log.index[-1])
        if plan is not None and fahrenheit:
            for name in plan.columns[[get_quantity(name).unit == "°C" for name in plan.columns]].unique():
                plan[name] = plan[name].map(_convert_cell)
        return edit_plan(log, self._parse_edits(fahrenheit), horizon, plan=plan)

    def read_price(self, start: pd.Timestamp) -> float | pd.Series | None:
        flat_price = self._parse_flat_price()
        return read_prices(self.price, start) if self.price is not None and flat_price is None else flat_price

    def build_request(self, forecast: ForecastRequest, price: float | pd.Series | None) -> WhatIfRequest:
        description = (*([self.plan_path.name] if self.plan_path else []), *(self.changes or ()))
        return WhatIfRequest(forecast, price=price, area=self.area, description=description)

    def _parse_flat_price(self) -> float | None:
        try:
            return None if self.price is None else float(self.price)
        except ValueError:
            return None

    def _parse_edits(self, fahrenheit: bool) -> list[Edit]:
        return [
            replace(edit, value=convert_to_celsius(edit.value, is_difference=edit.operator != "="))
            if fahrenheit and isinstance(edit.value, float) and get_quantity(edit.name).unit == "°C"
            else edit
            for edit in map(Edit.parse, self.changes or ())
        ]


def _convert_cell(text: str) -> float | str:
    """Convert a number from °F. Other text is left for the plan's validation."""
    try:
        return convert_to_celsius(float(text))
    except ValueError:
        return text
