"""`cloche estimate`: estimate one column with a virtual sensor."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from cloche.cli.options import common
from cloche.cli.options.display import DisplayOptions
from cloche.cli.options.groups import expand_option_groups
from cloche.cli.options.reading import LogOptions, attribute_errors_to
from cloche.errors import InputError
lazy from cloche.models.sensor import SENSOR_METHODS, VirtualSensor, virtual_sensor
lazy from cloche.report.export import OUTPUT_SUFFIXES, check_output_path, encode_csv, encode_json, write_output
lazy from cloche.report.sensor import build_estimate_table, build_terminal_view, render_page, to_document
lazy from cloche.report.terminal import print_view

logger = logging.getLogger(__name__)

Target = Annotated[
    str | None, typer.Option("--target", metavar="COLUMN", help="The column to estimate. Otherwise air_temp.")
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        metavar="COLUMN",
        help="A column to estimate it from; repeat for several. Otherwise those that are read where it is missing.",
    ),
]
ModelNameOrPath = Annotated[
    str,
    typer.Option("--model", metavar="NAME|FILE", help="fourier-elm, woa-rbf, pso-bp, rbf, elm, bp, or a saved sensor."),
]
OutputPath = Annotated[
    Path | None,
    typer.Option(
        "--out", "-o", metavar="OUT", help="Write the estimates (.csv, .json or .html), or save the sensor (.cloche)."
    ),
]


@expand_option_groups
def estimate(
    *,
    target: Target = None,
    inputs: Inputs = None,
    model_name: ModelNameOrPath = "fourier-elm",
    setting_pairs: common.SettingPairs = None,
    seed: common.Seed = 0,
    output_path: OutputPath = None,
    display: DisplayOptions,
    logs: LogOptions,
) -> None:
    """Estimate one column from the others, as when a probe has failed.

    It learns from the rows that have readings, and says how far off it was on the last fifth of them.
    """
    settings = common.parse_settings(setting_pairs, ["target", "inputs"])
    check_output_path(output_path, [*logs.paths, model_name], [*OUTPUT_SUFFIXES, ".cloche"])
    saved_sensor = VirtualSensor.load(model_name) if common.is_model_file(model_name, SENSOR_METHODS) else None
    if saved_sensor and (inputs or settings or seed or target not in (None, saved_sensor.target)):
        raise InputError("cli.sensor_already_trained", path=model_name, target=saved_sensor.target)
    log = logs.read_log(saved_sensor.reading if saved_sensor else None)
    with attribute_errors_to(logs.paths):
        sensor = saved_sensor or virtual_sensor(log, target or "air_temp", inputs, model_name, seed, **settings)
        table = build_estimate_table(sensor, log)

    if output_path and output_path.suffix.lower() == ".cloche":
        sensor.save(output_path)
        logger.info("%s", display.words("sensor.saved", path=output_path))
    elif output_path:
        write_output(
            output_path,
            csv=lambda: encode_csv(table, decimals=4),
            json=lambda: encode_json(to_document(sensor, table, log)),
            html=lambda: render_page(sensor, table, log, display.words),
        )
    print_view(build_terminal_view(sensor, table, log, display.words))
