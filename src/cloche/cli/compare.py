"""`cloche compare`: rank models by a rolling backtest."""

from typing import Annotated

import typer

from cloche.cli.options import common
from cloche.cli.options.display import DisplayOptions
from cloche.cli.options.groups import expand_option_groups
from cloche.cli.options.location import LocationOptions
from cloche.cli.options.reading import LogOptions, attribute_errors_to
lazy from cloche.cluster import on_cluster
lazy from cloche.evaluate import comparison
lazy from cloche.report.comparison import build_terminal_view, render_page, to_document
lazy from cloche.report.export import check_output_path, encode_csv, encode_json, write_output
lazy from cloche.report.terminal import print_view

ModelNamesOrPaths = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="NAME|FILE",
        help="A model to train, such as lstm:hidden=16, or a saved one. Repeatable. Otherwise auto and yesterday.",
    ),
]
SplitText = Annotated[
    str | None,
    typer.Option(
        "--split", metavar="SHARE|DATE", help="The share to train on, or the first date to test. Otherwise 0.7."
    ),
]
StartCount = Annotated[int, typer.Option("--starts", metavar="N", help="How many moments to forecast from.")]
FoldCount = Annotated[int, typer.Option("--folds", metavar="N", help="How many times to train as the test goes on.")]
ReplayPlan = Annotated[
    bool, typer.Option("--replay-plan", help="Give each forecast the set-points, screens and lamps that followed.")
]
ReplayWeather = Annotated[
    bool,
    typer.Option("--replay-weather", help="Give each forecast the weather that followed, with a forecast's errors."),
]


@expand_option_groups
def compare(
    *,
    model_names: ModelNamesOrPaths = None,
    horizon: common.OptionalHorizon = None,
    targets: common.Targets = None,
    split: SplitText = None,
    start_count: StartCount = 150,
    fold_count: FoldCount = 1,
    replay_plan: ReplayPlan = False,
    replay_weather: ReplayWeather = False,
    level: common.Level = 0.8,
    setting_pairs: common.SettingPairs = None,
    seed: common.Seed = 0,
    cluster_address: common.ClusterAddress = None,
    output_path: common.OutputPath = None,
    location_options: LocationOptions,
    display: DisplayOptions,
    logs: LogOptions,
) -> None:
    """Find which model forecasts this greenhouse best.

    Each model is trained on the first 70 % of the log, and forecasts from the same moments in the rest. Persistence is
    always among them.
    """
    location_options.check_values()
    models = comparison.label_models(model_names or None)
    saved_models = {path: model for path, model in models.items() if not isinstance(model, str)}
    check_output_path(output_path, [*logs.paths, *saved_models])
    settings = common.parse_settings(
        setting_pairs, ["models", "split", "starts", "folds", "level", "replay_plan", "replay_weather"]
    )
    log = logs.read_log(next((model.reading for model in saved_models.values()), None))
    log = location_options.prepare_training_log(log)
    with on_cluster(cluster_address), attribute_errors_to(logs.paths):
        result = comparison.compare(
            log,
            models,
            horizon,
            targets,
            seed,
            split=split,
            starts=start_count,
            folds=fold_count,
            level=level,
            replay_plan=replay_plan,
            replay_weather=replay_weather,
            **settings,
        )

    if output_path is not None:
        write_output(
            output_path,
            csv=lambda: encode_csv(result.to_frame(), index=False, decimals=4),
            json=lambda: encode_json(to_document(result)),
            html=lambda: render_page(result, display.words),
        )
    print_view(build_terminal_view(result, display.words))
