"""A study's result for the terminal, as a page, as JSON or CSV, and as a directory of files for a paper."""

from cloche.report.study.directory import check_directory, write_directory
from cloche.report.study.view import StudyView, build_terminal_view, render_page, to_document, to_frame

__all__ = [
    "StudyView",
    "build_terminal_view",
    "check_directory",
    "render_page",
    "to_document",
    "to_frame",
    "write_directory",
]
