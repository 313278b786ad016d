"""`cloche forecast`: forecast from the end of a log, and report the risks."""

import logging
from pathlib import Path

from cloche.cli.options.forecast import ForecastOptions
from cloche.cli.options.groups import expand_option_groups
lazy from cloche.forecasting.forecast import ForecastResult, rescore_on_recent_days, run_forecast
lazy from cloche.forecasting.what_if import WhatIfResult, run_what_if
lazy from cloche.report.export import encode_json, write_output
lazy from cloche.report.forecast.document import build_forecast_document, encode_forecast_csv
lazy from cloche.report.forecast.page import render_forecast_page
lazy from cloche.report.forecast.terminal import build_terminal_view
lazy from cloche.report.terminal import print_view
lazy from cloche.report.words import Words

logger = logging.getLogger(__name__)


@expand_option_groups
def forecast(options: ForecastOptions) -> None:
    """Forecast the hours after the log, and say what could go wrong."""
    plan_options = options.plan_options
    request, price = options.build_request(needs_heating=plan_options.is_given)
    with options.attribute_errors():
        what_if = run_what_if(plan_options.build_request(request, price)) if plan_options.is_given else None
        result = what_if.planned if what_if else run_forecast(request)
    report_forecast(result, options.output_path, options.display.words, what_if)


def report_forecast(
    result: ForecastResult, output_path: Path | None, words: Words, what_if: WhatIfResult | None = None
) -> None:
    """Write `result` to `output_path`, if there is one, and print its summary. It is one side of `what_if`."""
    if output_path is not None:
        write_output(
            output_path,
            csv=lambda: encode_forecast_csv(result, what_if),
            json=lambda: encode_json(build_forecast_document(result, words, what_if)),
            html=lambda: render_forecast_page(rescore_on_recent_days(result), words, what_if),
        )
    print_view(build_terminal_view(result, words, what_if))
    if output_path is not None:
        logger.info("%s", words("forecast.written", path=output_path))
