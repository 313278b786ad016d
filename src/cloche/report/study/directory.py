"""A study's result as a directory of files. docs/reference/file-formats.md lists them."""

import os
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from cloche.errors import InputError
from cloche.evaluate.studies import Result
from cloche.evaluate.studies.outputs import Table
from cloche.files import write_atomically
from cloche.messages.reasons import describe_os_error
from cloche.report.export import encode_csv, encode_json
from cloche.report.study import latex
from cloche.report.study.view import StudyView, list_cells, render_page
from cloche.report.words import Words

_UNSAFE_NAME_CHARACTERS = re.compile(r"[^\w.-]+")


def check_directory(path: Path) -> None:
    """Raise, before any slow work, unless `path` is an empty directory or can be created."""
    existing = path if os.access(path, os.F_OK) else path.parent
    if existing == path and not (path.is_dir() and os.access(path, os.R_OK) and not any(path.iterdir())):
        raise InputError("studies.directory_not_empty", path=path)
    if not (os.access(existing, os.W_OK) and existing.is_dir()):
        raise InputError("report.output_directory_not_writable", path=path)


def write_directory(result: Result, path: str | os.PathLike[str], lang: str = "en") -> None:
    """Write the files to `path`, a new or empty directory. The manifest is last, so it marks a complete directory."""
    check_directory(Path(path))
    for name, content in list(_build_files(result, Words(lang))):
        file_path = Path(path, name)
        try:
            file_path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError("common.write_failed", path=file_path.parent, reason=describe_os_error(error)) from error
        write_atomically(file_path, content if isinstance(content, bytes) else content.encode(errors="replace"))


def _build_files(result: Result, words: Words) -> Iterator[tuple[str, bytes | str]]:
    """Yield each file's relative path and content."""
    for section in StudyView(result, words).build_sections():
        stem = _UNSAFE_NAME_CHARACTERS.sub("_", section.name)
        if section.table:
            table = result.tables[section.name]
            data = table.data if table.spread is None else table.data.join(table.spread.add_suffix("_spread"))
            yield f"tables/{stem}.csv", encode_csv(data)
            yield f"tables/{stem}.tex", latex.render_table(section.table, section.title)
            if table.predictions:
                yield f"predictions/{stem}.csv", encode_csv(_collect_predictions(result, table.name))
        elif section.chart:
            yield f"figures/{stem}.svg", str(section.chart.render_svg(words))
            yield f"figures/{stem}.csv", encode_csv(result.figures[section.name].data)
    for name, lists_settings in (("scores", False), ("settings", True)):
        cells = [
            list_cells([table for table in _list_tables(result, seed) if table.lists_settings == lists_settings])
            for seed in result.seeds
        ]
        frame = pd.concat(cells, keys=result.seeds, names=["seed"]).droplevel(-1).drop(columns="spread")
        yield f"{name}.csv", encode_csv(frame)
    yield "study.html", render_page(result, words)
    yield "manifest.json", encode_json(asdict(result.manifest))


def _list_tables(result: Result, seed: int) -> list[Table]:
    return [item for item in result.runs[seed].items if isinstance(item, Table)]


def _collect_predictions(result: Result, table_name: str) -> pd.DataFrame:
    frames = {
        (seed, minutes): frame
        for seed in result.seeds
        for table in _list_tables(result, seed)
        if table.name == table_name
        for minutes, frame in table.predictions.items()
    }
    return pd.concat(frames, names=["seed", "lead_minutes", "time"])
