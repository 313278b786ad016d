"""`cloche train`: train and save a model, for one greenhouse or for each one in a directory."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, cast

import typer
lazy import pandas as pd

from cloche.cli.options import common
from cloche.cli.options.display import DisplayOptions
from cloche.cli.options.groups import expand_option_groups
from cloche.cli.options.location import LocationOptions
from cloche.cli.options.plans import PipeCoefficient
from cloche.cli.options.reading import LogOptions, attribute_errors_to
from cloche.errors import InputError
lazy from cloche.cluster import on_cluster
lazy from cloche.logs import InputFile
lazy from cloche.models.training import trainer
lazy from cloche.models.training.directory import train_folder
lazy from cloche.report.export import check_output_path
lazy from cloche.report.terminal import print_view
lazy from cloche.report.training import build_directory_view, build_terminal_view, format_failures

OutputPath = Annotated[
    Path,
    typer.Option(
        "--out", "-o", metavar="FILE|DIR", help="The .cloche file to save, or a directory for a directory's models."
    ),
]
ModelName = Annotated[
    str, typer.Option("--model", metavar="NAME", help="auto, local, chronos2, yesterday, or a published method.")
]


@expand_option_groups
def train(
    *,
    output_path: OutputPath,
    model_name: ModelName = "auto",
    horizon: common.Horizon = "24h",
    targets: common.Targets = None,
    setting_pairs: common.SettingPairs = None,
    seed: common.Seed = 0,
    pipe_coefficient: PipeCoefficient = None,
    cluster_address: common.ClusterAddress = None,
    location_options: LocationOptions,
    display: DisplayOptions,
    logs: LogOptions,
) -> None:
    """Train a model and save it, so that forecasts need not wait for training.

    LOG may be a directory with a file or a subdirectory for each greenhouse. Each then gets its own model.
    """
    location_options.check_values()
    keywords = common.parse_settings(setting_pairs, ["folder", "out", "read", "pipe_coefficient"])
    keywords |= {
        "model": model_name,
        "horizon": horizon,
        "targets": targets,
        "seed": seed,
        "pipe_coefficient": pipe_coefficient,
    }
    if len(logs.paths) == 1 and os.path.isdir(logs.paths[0]):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        with on_cluster(cluster_address):
            read = partial(_read_house_log, logs, location_options)
            outcomes = train_folder(logs.paths[0], output_path, read=read, **keywords)
        print_view(build_directory_view(outcomes, output_path, display.words))
        if failures := format_failures(outcomes, display.words):
            raise InputError(
                "cli.training_failed",
                failure_count=len(failures),
                house_count=len(outcomes),
                failures="\n  ".join(failures),
            )
        return
    check_output_path(output_path, logs.paths, suffixes=[".cloche"])
    log = location_options.prepare_training_log(logs.read_log())
    with on_cluster(cluster_address), attribute_errors_to(logs.paths):
        model = trainer.train(log, **keywords).fit_physics()
    model.save(output_path)
    print_view(build_terminal_view(model, log, output_path, display.words))


def _read_house_log(logs: LogOptions, location_options: LocationOptions, files: list[InputFile]) -> pd.DataFrame:
    """Read one greenhouse's `files` with the command's reading options."""
    return location_options.prepare_training_log(replace(logs, paths=cast(list[Path], files)).read_log())
