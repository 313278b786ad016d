"""Training a model for each greenhouse in a directory."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cloche import logs, parallel
from cloche.errors import InputError
from cloche.logs import InputFile, check_byte_count, is_hidden
from cloche.messages import Message
from cloche.messages.reasons import describe_os_error
from cloche.models.model import Model
from cloche.models.training.spec import TrainingSpec, build_training_specs
from cloche.progress import track_progress

logger = logging.getLogger(__name__)

LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")
ARCHIVE_SUFFIXES = (".gz", ".zip")
MODEL_SUFFIX = ".cloche"

type LogReader = Callable[[list[InputFile]], pd.DataFrame]


class _Greenhouse(NamedTuple):
    """One training job. It carries the contents of its files, since a worker may be on another machine."""

    name: str
    files: list[InputFile]


def train_folder(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    model: str = "auto",
    horizon: str | timedelta = "24h",
    targets: str | Sequence[str] | None = None,
    seed: int = 0,
    *,
    read: LogReader = logs.read,
    pipe_coefficient: float | None = None,
    **settings: Any,
) -> dict[str, Model | Exception]:
    """Train each greenhouse in the directory `folder` in parallel, and save it in the directory `out` as NAME.cloche.

    A greenhouse is a log file, or a subdirectory of them. The result maps each name to its model or error: a failure
    neither stops the others nor removes an earlier model file. `read` converts a greenhouse's files to its log, as in
    `functools.partial(cloche.read, timezone="Asia/Shanghai")`. The other arguments are those of `train`.
    """
    input_directory, output_directory = Path(folder), Path(out)
    spec = build_training_specs(model, [model], horizon, targets, seed, settings)[model]
    spec = replace(spec, settings={**spec.settings, "pipe_coefficient": pipe_coefficient})
    paths_by_name = find_greenhouses(input_directory)
    _create_output_directory(output_directory)
    results: dict[str, Model | Exception] = {}
    greenhouses = []
    for name, paths in paths_by_name.items():
        try:
            greenhouses.append(_Greenhouse(name, [_read_input_file(path, input_directory) for path in paths]))
        except InputError as error:
            results[name] = error
    # The largest start first, so that the workers finish at about the same time.
    greenhouses.sort(key=lambda greenhouse: -sum(len(file.data) for file in greenhouse.files))
    completed = parallel.map_with_errors(partial(_train_greenhouse, spec, read), greenhouses)
    for index, result in track_progress(completed, Message("progress.training"), len(greenhouses)):
        name = greenhouses[index].name
        results[name] = result
        if isinstance(result, Model):
            try:
                result.save(output_directory / f"{name}{MODEL_SUFFIX}")
            except InputError as error:
                results[name] = error
    return {name: results[name] for name in paths_by_name}


def find_greenhouses(directory: Path) -> dict[str, list[Path]]:
    """Return each greenhouse's log files by its name. Case is ignored: east.csv and East.xlsx are one greenhouse."""
    try:
        entries = sorted(entry for entry in directory.iterdir() if not is_hidden(entry.name))
    except OSError as error:
        raise InputError("models.unreadable_directory", path=directory, reason=describe_os_error(error)) from error
    paths_by_name: dict[str, list[Path]] = {}
    canonical_names: dict[str, str] = {}
    for entry in entries:
        name, paths = (entry.name, sorted(entry.rglob("*"))) if entry.is_dir() else (_strip_suffixes(entry), [entry])
        for path in paths:
            if path.is_dir() or path.suffix == MODEL_SUFFIX or is_hidden(path.relative_to(directory).as_posix()):
                continue
            if path.suffix.lower() in LOG_SUFFIXES + ARCHIVE_SUFFIXES:
                paths_by_name.setdefault(canonical_names.setdefault(name.casefold(), name), []).append(path)
            else:
                logger.info(Message("models.skipped_file", path=path))
    if not paths_by_name:
        raise InputError("models.no_logs_in_directory", path=directory)
    return paths_by_name


def _strip_suffixes(path: Path) -> str:
    """Return `east` for both east.csv and east.csv.gz."""
    inner = Path(path.stem)
    return inner.stem if path.suffix.lower() in ARCHIVE_SUFFIXES and inner.suffix.lower() in LOG_SUFFIXES else path.stem


def _create_output_directory(path: Path) -> None:
    if path.suffix.lower() == MODEL_SUFFIX:
        raise InputError("models.output_is_model_file", path=path)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError("models.cannot_create_directory", path=path, reason=describe_os_error(error)) from error
    if not os.access(path, os.W_OK):
        raise InputError("models.read_only_directory", path=path)


def _read_input_file(path: Path, directory: Path) -> InputFile:
    try:
        check_byte_count(str(path), path.stat().st_size)
        return InputFile(path.relative_to(directory).as_posix(), path.read_bytes())
    except OSError as error:
        raise InputError("models.unreadable_log", path=path, reason=describe_os_error(error)) from error


def _train_greenhouse(spec: TrainingSpec, read: LogReader, greenhouse: _Greenhouse) -> Model:
    # A job's log records are emitted together, so this one serves as their heading.
    logger.info(Message("models.training_greenhouse", name=greenhouse.name))
    return spec.train(read(greenhouse.files))
