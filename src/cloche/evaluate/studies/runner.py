"""Running a study by name or from a manifest, with one seed or several."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from cloche.errors import InputError
from cloche.evaluate.studies.base import Study
from cloche.evaluate.studies.context import StudyContext
from cloche.evaluate.studies.manifest import DataFingerprint, Manifest, get_versions
from cloche.evaluate.studies.outputs import Figure, StudyOutput, Table
from cloche.evaluate.studies.seeds import combine_seeds
from cloche.frames import build_history, get_numeric_columns, infer_step, sort_by_time
from cloche.messages import Message
from cloche.models.settings import build_settings
from cloche.progress import track_progress
from cloche.swarm import OPTIMISERS, Optimiser, get_optimiser_name
lazy from cloche.evaluate.studies.papers.fourier_elm import FourierElmStudy
lazy from cloche.evaluate.studies.papers.gwo_lstm import GwoLstmStudy
lazy from cloche.evaluate.studies.papers.lstm_gru import LstmGruStudy
lazy from cloche.evaluate.studies.papers.pso_bp import PsoBpStudy
lazy from cloche.evaluate.studies.papers.woa_rbf import WoaRbfStudy

STUDIES: frozendict[str, Callable[[], type[Study]]] = frozendict(
    {
        "gwo-lstm": lambda: GwoLstmStudy,
        "lstm-gru": lambda: LstmGruStudy,
        "woa-rbf": lambda: WoaRbfStudy,
        "fourier-elm": lambda: FourierElmStudy,
        "pso-bp": lambda: PsoBpStudy,
    }
)
"""A getter for each study's class, so that only the study in use is imported."""
MAX_SEEDS = 100


@dataclass(frozen=True, eq=False)
class Result:
    """What `cloche.study` returns. With several seeds, tables contain means; figures and notes are the first seed's."""

    name: str
    settings: dict[str, Any]
    seeds: tuple[int, ...]
    full: bool
    log_attrs: dict[str, Any]
    output: StudyOutput
    runs: dict[int, StudyOutput] = field(repr=False)
    """Each seed's own output."""
    manifest: Manifest = field(repr=False)

    @property
    def tables(self) -> dict[str, Table]:
        return {item.name: item for item in self.output.items if isinstance(item, Table)}

    @property
    def figures(self) -> dict[str, Figure]:
        return {item.name: item for item in self.output.items if isinstance(item, Figure)}


def study(
    name: str | os.PathLike[str],
    log: pd.DataFrame,
    /,
    seeds: int | None = None,
    seed: int | None = None,
    full: bool = False,
    **settings: Any,
) -> Result:
    """Run a paper's experiments on `log`, once for each of `seeds` (default 1) consecutive seeds from `seed` (0).

    `full` uses the paper's whole budget and every row. Further keywords replace the paper's settings.

    If `name` is the path of a manifest, that study runs again: `log` must contain its data, and its seeds and settings
    are the defaults.
    """
    context, defaults = _build_context(log, full), (1, 0)
    if manifest := find_manifest(name):
        manifest.warn_of_other_versions()
        context = StudyContext(manifest.select_data(context.log), context.step, full or manifest.full)
        name, settings, defaults = manifest.study, manifest.settings | settings, (manifest.seeds, manifest.seed)
    name, experiment = str(name), build_study(str(name), settings)
    seeds, seed = defaults[0] if seeds is None else seeds, defaults[1] if seed is None else seed
    if not (1 <= seeds <= MAX_SEEDS and 0 <= seed < 2**31 - seeds):
        raise InputError("studies.invalid_seeds", max_seeds=MAX_SEEDS, seeds=seeds, seed=seed)
    run_seeds = tuple(range(seed, seed + seeds))
    runs = {
        each: experiment.run(context, each)
        for each in (track_progress(run_seeds, Message("progress.seeds")) if seeds > 1 else [seed])
    }
    log_attrs = {str(key): value for key, value in log.attrs.items()}
    settings = {setting.name: _describe_setting(getattr(experiment, setting.name)) for setting in fields(experiment)}
    data = DataFingerprint.from_log(context.log)
    manifest = Manifest(1, name, settings, seed, seeds, context.full, data, log_attrs, get_versions())
    return Result(name, settings, run_seeds, context.full, log_attrs, combine_seeds(runs), runs, manifest)


def find_manifest(name: str | os.PathLike[str]) -> Manifest | None:
    """Load the manifest at `name`, or return None if `name` is not the path of a JSON file."""
    return Manifest.load(Path(name)) if Path(name).suffix.lower() == ".json" else None


def build_study(name: str, settings: dict[str, Any]) -> Study:
    """Validate `settings`, and return the study `name` with them."""
    if name not in STUDIES:
        raise InputError("studies.unknown_study", name=repr(name), choices=list(STUDIES))
    return build_settings(Message("studies.named_study", name=name), {name: STUDIES[name]()}, settings)[name]


def _build_context(log: pd.DataFrame, full: bool) -> StudyContext:
    log = sort_by_time(log, "log")
    step = infer_step(log)
    if step is None:
        raise InputError("studies.single_row")
    regular = build_history(log, get_numeric_columns(log), step, None)
    times = pd.date_range(log.index[0], periods=len(regular), freq=step, name="time")
    return StudyContext(regular.set_axis(times), step, full)


def _describe_setting(value: Any) -> Any:
    """Replace an optimiser by its name in `OPTIMISERS`, or by its `repr` if it is the user's own."""
    if isinstance(value, Optimiser):
        return get_optimiser_name(value) if value in OPTIMISERS.values() else repr(value)
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.0f}s"
    return tuple(map(_describe_setting, value)) if isinstance(value, tuple) else value
