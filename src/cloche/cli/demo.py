"""`cloche demo`: forecast a simulated greenhouse."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from cloche.cli.forecast import report_forecast
from cloche.cli.options import common
from cloche.cli.options.display import DisplayOptions
from cloche.cli.options.groups import expand_option_groups
from cloche.cli.options.limits import Crop, Stage, load_crop_profile
lazy from cloche.climate.simulator import simulate
lazy from cloche.forecasting.forecast import ForecastRequest
lazy from cloche.forecasting.inputs import select_what_if_targets
lazy from cloche.forecasting.what_if import WhatIfRequest, run_what_if
lazy from cloche.models.plans.edits import edit_plan
lazy from cloche.models.training.trainer import train
lazy from cloche.report.export import check_output_path

logger = logging.getLogger(__name__)

LOG_DAYS = 27.75 + 1 / 144
"""The last 10-minute row is at 18:00, so that the forecast begins with the night."""
CHANGE = "setpoint_heat=19@18:00-06:00"

OpenPage = Annotated[
    bool, typer.Option("--open/--no-open", help="Open the page in a browser, when run from a terminal.")
]


@expand_option_groups
def demo(
    *,
    output_path: common.OutputPath = Path("cloche-demo.html"),
    crop: Crop = None,
    stage: Stage = None,
    seed: common.Seed = 0,
    display: DisplayOptions,
    open_page: OpenPage = True,
) -> None:
    """Forecast a simulated greenhouse, offline, with a what-if, and write its page."""
    if crop is None:
        crop, stage = "tomato", stage or "flowering"
    check_output_path(output_path, [crop])
    crop_profile = load_crop_profile(crop)
    log = simulate(LOG_DAYS, seed)
    model = train(log, "local", targets=select_what_if_targets(log), seed=seed, with_weather=False)
    request = ForecastRequest(model, log, crop=crop_profile, stage=stage, plan=edit_plan(log, [CHANGE]))
    what_if = run_what_if(WhatIfRequest(request, description=(CHANGE,)))
    report_forecast(what_if.baseline, output_path, display.words, what_if)
    logger.info("%s", display.words("forecast.next_step"))
    if open_page and output_path and output_path.suffix.lower() == ".html" and sys.stdout.isatty():
        typer.launch(output_path.resolve().as_uri())
