"""`cloche inspect`: show how a log was read."""

import logging

from cloche.cli.options.common import OutputPath
from cloche.cli.options.display import DisplayOptions
from cloche.cli.options.groups import expand_option_groups
from cloche.cli.options.reading import LogOptions
lazy from cloche.report.export import check_output_path, encode_csv, encode_json, write_output
lazy from cloche.report.inspection import build_terminal_view, render_page, to_document
lazy from cloche.report.terminal import print_view


@expand_option_groups
def inspect(*, output_path: OutputPath = None, display: DisplayOptions, logs: LogOptions) -> None:
    """Show what each column of a log became, and its step, gaps and faults.

    -o writes the tidy log (.csv), this account (.json) or a page with charts (.html).
    """
    check_output_path(output_path, logs.paths)
    # The reader's notes are part of this command's output, so logging them would print them twice.
    reader_logger = logging.getLogger("cloche.logs")
    reader_logger.setLevel(logging.WARNING)
    try:
        log = logs.read_log()
    finally:
        reader_logger.setLevel(logging.NOTSET)
    if output_path is not None:
        write_output(
            output_path,
            csv=lambda: encode_csv(log, decimals=8),
            json=lambda: encode_json(to_document(log)),
            html=lambda: render_page(log, display.words),
        )
    print_view(build_terminal_view(log, display.words))
