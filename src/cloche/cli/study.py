"""`cloche study`: run a paper's experiments on the user's log."""

import os
from pathlib import Path
from typing import Annotated

import typer

from cloche.cli.options import common
from cloche.cli.options.display import DisplayOptions, LanguageOption
from cloche.cli.options.groups import expand_option_groups
from cloche.cli.options.reading import LogOptions, attribute_errors_to
lazy from cloche.cluster import on_cluster
lazy from cloche.evaluate.studies import runner
lazy from cloche.report.export import check_output_path, encode_csv, encode_json, write_output
lazy from cloche.report.study import (
    build_terminal_view,
    check_directory,
    render_page,
    to_document,
    to_frame,
    write_directory,
)
lazy from cloche.report.terminal import print_view

StudyName = Annotated[
    str,
    typer.Argument(
        metavar="NAME", help="gwo-lstm, lstm-gru, woa-rbf, fourier-elm, pso-bp, or a manifest.json to rerun."
    ),
]
OutputPath = Annotated[
    Path | None,
    typer.Option(
        "--out", "-o", metavar="OUT", help="Write the result to this directory, or .csv, .json or .html file."
    ),
]
FirstSeed = Annotated[int | None, typer.Option("--seed", min=0, metavar="N", help="The first seed. Otherwise 0.")]
SeedCount = Annotated[
    int | None, typer.Option("--seeds", min=1, metavar="N", help="Run N seeds, and give the mean and spread.")
]
FullBudget = Annotated[bool, typer.Option("--full", help="Spend the paper's whole budget, and use every row.")]
RowCount = Annotated[int | None, typer.Option("--rows", min=2, metavar="N", help="Use only the log's last N rows.")]


@expand_option_groups
def study(
    *,
    name: StudyName,
    seed_count: SeedCount = None,
    full_budget: FullBudget = False,
    row_count: RowCount = None,
    setting_pairs: common.SettingPairs = None,
    seed: FirstSeed = None,
    cluster_address: common.ClusterAddress = None,
    output_path: OutputPath = None,
    language: LanguageOption = None,
    logs: LogOptions,
) -> None:
    """Run a paper's experiments on this log, beside persistence and local.

    -o writes the tables (.csv), the tables and the figures' data (.json), or a page with both (.html). A new
    directory gets every prediction, each seed's scores, LaTeX tables, SVG figures and a manifest.
    """
    settings = common.parse_settings(setting_pairs, ["seeds", "full", "rows"])
    manifest = runner.find_manifest(name)
    # Validates the name and the settings before the log is read.
    runner.build_study(manifest.study if manifest else name, (manifest.settings if manifest else {}) | settings)
    directory = output_path if output_path and (not output_path.suffix or os.path.isdir(output_path)) else None  # noqa: PTH112
    if directory:
        check_directory(directory)
    else:
        check_output_path(output_path, [*logs.paths, name if manifest else None])
    log = logs.read_log(manifest.reading if manifest else None)
    with on_cluster(cluster_address), attribute_errors_to(logs.paths):
        result = runner.study(
            name, log.tail(row_count) if row_count else log, seed_count, seed, full_budget, **settings
        )

    words = DisplayOptions(language).words
    if directory:
        write_directory(result, directory, words.lang)
    elif output_path is not None:
        write_output(
            output_path,
            csv=lambda: encode_csv(to_frame(result), index=False),
            json=lambda: encode_json(to_document(result)),
            html=lambda: render_page(result, words),
        )
    print_view(build_terminal_view(result, words))
    if output_path is None:
        print_view(["", words("study.figures_hint")])
