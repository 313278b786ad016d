"""`cloche advise`: find the cheapest few changes that keep the crop safe."""

import logging

from cloche.cli.options.advice import AdviceOptions
from cloche.cli.options.forecast import ForecastOptions
from cloche.cli.options.groups import expand_option_groups
from cloche.errors import InputError
from cloche.messages import Option
lazy from cloche.durations import DAY, parse_duration
lazy from cloche.forecasting.advice import AdviceRequest, check_advice_options, run_advice
lazy from cloche.report.advice.document import build_advice_document, encode_plan_csv
lazy from cloche.report.advice.page import render_advice_page
lazy from cloche.report.advice.terminal import build_advice_view
lazy from cloche.report.export import encode_json, write_output
lazy from cloche.report.terminal import print_view

logger = logging.getLogger(__name__)


@expand_option_groups
def advise(advice_options: AdviceOptions, options: ForecastOptions) -> None:
    """Find the cheapest few changes that keep the crop safe for 24 hours.

    `-o plan.csv` saves the plan, which `--plan` reads back. cloche never operates equipment.
    """
    words = options.display.words
    vary = advice_options.parse_bounds(words.fahrenheit)
    check_advice_options(vary, advice_options.max_chance)
    if options.horizon and parse_duration(options.horizon) != DAY:
        raise InputError("advice.fixed_horizon", option=Option("horizon", options.horizon))
    forecast, price = options.build_request(needs_heating=True)
    request = AdviceRequest(
        forecast,
        vary=vary,
        price=price,
        area=options.plan_options.area,
        max_chance=advice_options.max_chance,
        preserve_mean_temperature=not advice_options.free_mean_temperature,
        fahrenheit=words.fahrenheit,
    )
    with options.attribute_errors():
        result = run_advice(request)
    if options.output_path is not None:
        write_output(
            options.output_path,
            csv=lambda: encode_plan_csv(result, words),
            json=lambda: encode_json(build_advice_document(result, words)),
            html=lambda: render_advice_page(result, words),
        )
    print_view(build_advice_view(result, words))
    if options.output_path is not None:
        logger.info("%s", words("forecast.written", path=options.output_path))
