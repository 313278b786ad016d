"""Newly trained models and their held-out errors, as terminal output."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from rich.console import RenderableType

from cloche.errors import InputError
from cloche.models.model import Model
from cloche.models.physics.levers import OPENING_FAMILIES
from cloche.report import terminal
from cloche.report.words import Words
from cloche.weather.forecast import WeatherSource

type Outcomes = Mapping[str, Model | Exception]
"""By greenhouse, its trained model or the error that prevented one."""


def build_terminal_view(model: Model, log: pd.DataFrame, path: Path, words: Words) -> list[RenderableType]:
    """Describe the `model` that was trained on `log` and saved to `path`."""
    name, members = model.name, [member.name for member in model.members]
    if members != [name]:
        name = words("training.blend", model=name, members=" + ".join(members))
    title = words(
        "training.trained",
        model=name,
        duration=words.format_duration(log.index[-1] - log.index[0] + model.task.step),
        time=words.format_datetime(model.trained_to),
        horizon=words.format_duration(model.task.steps * model.task.step),
    )
    headers = ["", words("comparison.mean_error"), words("training.persistence_error"), words("training.skill")]
    rows = [
        [
            words.get_label(str(target)),
            *(words.format_amount(str(target), errors[key], difference=True) for key in ("mae", "persistence_mae")),
            _format_skill(errors, words),
        ]
        for target, errors in model.record.iterrows()
    ]
    notices = [terminal.build_text(words("common.simulated"), "yellow")] if model.reading.get("simulated") else []
    return [
        *notices,
        terminal.build_text(title, "bold"),
        "",
        words("training.record", duration=words.format_duration(pd.Timedelta(days=model.record["days"].max()))),
        terminal.build_table(headers, rows),
        "",
        *_build_parameter_view(model, words),
        *words.format_credit(WeatherSource.from_attrs(model.reading)),
        words("training.saved", path=path),
    ]


def _build_parameter_view(model: Model, words: Words) -> list[RenderableType]:
    """Tabulate the fitted parameters that a grower can check, except those of equipment that the log lacks."""
    physics = model.physics
    if physics is None or physics.missing_columns:
        return []
    estimates, names = physics.estimate_parameters(), ["cover_conductance", "leakage_rate"]
    names += ["screen_saving"] * bool(physics.levers.list_thermal_screens())
    names += ["ventilation_rate"] * bool(physics.levers.list_columns(*OPENING_FAMILIES))
    rows = []
    for name in names:
        *values, unit = estimates[name]
        value, lower, upper = (words.format_number(value) if unit else words.format_percent(value) for value in values)
        rows.append([words(f"training.parameter.{name}"), value, f"{lower}–{upper}"])
    headers = ["", words("training.fitted"), words("forecast.range", level=words.format_percent(0.8))]
    title = words("training.parameters" if "heating" in physics.columns else "training.parameters_without_heating")
    return [title, terminal.build_table(headers, rows), ""]


def build_directory_view(outcomes: Outcomes, output_directory: Path, words: Words) -> list[RenderableType]:
    """Tabulate the skill over persistence of each greenhouse that was trained."""
    models = {house: outcome for house, outcome in outcomes.items() if isinstance(outcome, Model)}
    if not models:
        return []
    targets = list(dict.fromkeys(target for model in models.values() for target in model.task.targets))
    headers = [words("training.house"), words("training.log_end"), *map(words.get_label, targets)]
    rows = [
        [
            words("training.simulated_house", name=house) if model.reading.get("simulated") else house,
            words.format_datetime(model.trained_to),
            *(_format_skill(errors, words) for _, errors in model.record.reindex(targets).iterrows()),
        ]
        for house, model in models.items()
    ]
    return [
        terminal.build_text(words("training.houses", trained_count=len(models), count=len(outcomes)), "bold"),
        "",
        words("training.houses_record"),
        terminal.build_table(headers, rows, left=(0, 1)),
        "",
        words("training.houses_saved", path=output_directory),
    ]


def format_failures(outcomes: Outcomes, words: Words) -> list[str]:
    """Return a line with the error of each greenhouse that was not trained."""
    return [
        terminal.build_text(
            f"{house}: {words.format_message(error) if isinstance(error, InputError) else repr(error)}"
        ).plain
        for house, error in outcomes.items()
        if isinstance(error, Exception)
    ]


def _format_skill(errors: pd.Series, words: Words) -> str:
    skill = 1 - errors["mae"] / errors["persistence_mae"] if errors["persistence_mae"] > 0 else None
    return words.format_percent(skill)
