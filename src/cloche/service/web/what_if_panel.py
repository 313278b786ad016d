"""The what-if panel of a house's page: its controls, and the wording of a stored plan."""

from typing import NamedTuple

from cloche.models.physics.levers import OPENING_FAMILIES, POSITION_FAMILIES
from cloche.models.plans.edits import Edit
from cloche.quantities import get_family
from cloche.report.words import Words
from cloche.service.plans import Plan

_NIGHT, _DAY = ("18:00", "06:00"), ("08:00", "16:00")
_DAYTIME_LEVERS = ("setpoint_vent", "setpoint_co2", "vent", "fan", "pad")
_SLIDER_BY_UNIT = frozendict({"°C": (6, 0.5), "°F": (10, 1), "ppm": (400, 50)})
"""The largest offset and the step."""


class Slider(NamedTuple):
    """An offset from a set-point's recent values, in the display `unit`."""

    unit: str
    maximum: float
    step: float
    scale: float
    """The display units in one of the registry's."""


class LeverControl(NamedTuple):
    name: str
    label: str
    period: tuple[str, str]
    """The initial start and end."""
    slider: Slider | None = None
    choices: tuple[str, ...] = ()
    """The positions to select from, if there is no slider."""


def build_lever_controls(logged_levers: list[str], words: Words) -> list[LeverControl]:
    """Return controls for the temperature set-points, which can be inferred, and for the equipment in the log."""
    names = {"setpoint_heat", "setpoint_vent", *logged_levers, *map(get_family, logged_levers)}
    if names.isdisjoint(OPENING_FAMILIES):
        names.add("vent")
    order = ("setpoint_heat", "setpoint_vent", "setpoint_co2", *POSITION_FAMILIES, "heating")
    return [_build_control(name, words) for name in order if name in names]


def format_plan(plan: Plan, words: Words) -> list[str]:
    """Return a line for each of the plan's changes or, for a plan of rows, for each of its levers."""
    changes = [_format_change(Edit.parse(text), words) for text in plan.changes]
    return changes or [_get_lever_label(name, words) for name in plan.lever_names]


def _build_control(name: str, words: Words) -> LeverControl:
    control = LeverControl(name, _get_lever_label(name, words), _DAY if name in _DAYTIME_LEVERS else _NIGHT)
    if (unit := words.get_unit(name)) in _SLIDER_BY_UNIT:
        return control._replace(slider=Slider(unit, *_SLIDER_BY_UNIT[unit], words.convert_unit(name, 1, True)))
    if name == "heating":
        return control._replace(choices=("off",))
    return control._replace(choices=("open", "closed") if name in ("vent", "screen") else ("on", "off"))


def _get_lever_label(name: str, words: Words) -> str:
    return words.get_phrase(f"dashboard.lever.{name}", words.get_label(name))


def _format_change(edit: Edit, words: Words) -> str:
    if isinstance(edit.value, str):
        amount = words(f"dashboard.position.{edit.value}")
    elif edit.operator == "=":
        amount = words.format_amount(edit.name, edit.value)
    else:
        offset = edit.value if edit.operator == "+=" else -edit.value
        amount = ("+" if offset > 0 else "") + words.format_amount(edit.name, offset, difference=True)
    items = [f"{_get_lever_label(edit.name, words)} {amount}"]
    if edit.first_minute is not None:
        minutes = (minute for minute in (edit.first_minute, edit.last_minute) if minute is not None)
        period = "–".join(f"{minute // 60:02}:{minute % 60:02}" for minute in minutes)
        items.append(words("dashboard.plan.from_time", time=period) if edit.last_minute is None else period)
    return words.join_items(items)
