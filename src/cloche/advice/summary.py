"""Advice as plain values, from which it can be worded in any language, and the document that stores them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

import pandas as pd

from cloche.advice.effects import Effects, Estimate
from cloche.advice.space import Bounds
from cloche.cautions import Caution
from cloche.risks.assessment import Risk

MAX_MEAN_TEMP_CHANGE = 0.15
"""K. Within this, the forecast's mean temperature counts as preserved."""


class Status(StrEnum):
    """The values appear in JSON, so they never change."""

    CHANGE = "change"
    CHANGE_NOTHING = "change_nothing"
    WITHHELD = "withheld"


@dataclass(frozen=True)
class Action:
    """One line of advice: `lever` holds `value` from `start` until `end`."""

    lever: str
    value: float
    start: pd.Timestamp
    end: pd.Timestamp
    usual: float | None
    """The lever's mean over that period without advice, unless it is a set-point that the house lacks."""
    full_scale: float | None
    """For a position, its value when fully open or on."""
    effects: Effects
    """On top of the actions before it."""

    def to_document(self) -> dict[str, Any]:
        return {
            "lever": self.lever,
            "value": self.value,
            "start": self.start.isoformat(),
            "end": self.end.isoformat(),
            "usual": self.usual,
            "full_scale": self.full_scale,
            "effects": _encode_effects(self.effects),
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(
            lever=document["lever"],
            value=document["value"],
            start=pd.Timestamp(document["start"]),
            end=pd.Timestamp(document["end"]),
            usual=document["usual"],
            full_scale=document["full_scale"],
            effects=_decode_effects(document["effects"]),
        )


@dataclass(frozen=True)
class Outcome:
    """Some actions, and what the forecast under them holds."""

    risks: tuple[Risk, ...]
    cautions: tuple[Caution, ...]
    aim_share: float | None
    """The share of the day in which the forecast RH is within the stage's aim, if there is one."""
    actions: tuple[Action, ...] = ()
    effects: Effects = Effects()  # noqa: RUF009 - a tuple
    mean_temp: float | None = None
    min_temp: float | None = None
    """These two are in °C, of the day's point forecast, if the model forecasts `air_temp`."""

    def get_risk(self, kind: str) -> Risk:
        return next(risk for risk in self.risks if risk.kind == kind)

    def to_document(self) -> dict[str, Any]:
        return {
            "actions": [action.to_document() for action in self.actions],
            "effects": _encode_effects(self.effects),
            "risks": [risk.to_document() for risk in self.risks],
            "cautions": [caution.to_document() for caution in self.cautions],
            "aim_share": self.aim_share,
            "mean_temp": self.mean_temp,
            "min_temp": self.min_temp,
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(
            risks=tuple(map(Risk.from_document, document["risks"])),
            cautions=tuple(map(Caution.from_document, document["cautions"])),
            aim_share=document["aim_share"],
            mean_temp=document.get("mean_temp"),
            min_temp=document.get("min_temp"),
            actions=tuple(map(Action.from_document, document["actions"])),
            effects=_decode_effects(document["effects"]),
        )


@dataclass(frozen=True)
class AdviceSummary:
    start: pd.Timestamp
    level: float
    """The nominal coverage of each range."""
    max_chance: float
    bounds: Bounds
    """Those that the search had."""
    goals: tuple[str, ...]
    """The risks that the search tried to lower, and `aim` for the stage's range of RH."""
    is_heated: bool
    area: float | None
    usual_heat: float
    """kWh/m² without advice."""
    usual_cost: float | None
    """Per m², without advice. Without a price it is None, and the costs in `Effects` equal the heat."""
    is_withheld: bool
    baseline: Outcome
    advised: Outcome
    """Without actions, it equals `baseline`."""
    heater: Outcome | None = None
    """For an unheated house in which the cold remains: what a heater would add to `advised`."""
    has_heat_meter: bool = False
    """Otherwise amounts of heat rest on a pipe coefficient, or on general physics."""
    has_heating_measure: bool = True
    """Whether the log has `heating` or `pipe_temp`."""
    preserves_mean_temperature: bool = False
    """Whether the search had to preserve it."""

    def compute_mean_shift(self, mean_temp: float | None) -> float:
        """Return `mean_temp` minus the baseline's, in K, or 0 if the mean is free or counts as preserved."""
        if not self.preserves_mean_temperature or mean_temp is None or self.baseline.mean_temp is None:
            return 0
        change = mean_temp - self.baseline.mean_temp
        return change if abs(change) > MAX_MEAN_TEMP_CHANGE else 0

    @property
    def status(self) -> Status:
        if self.is_withheld:
            return Status.WITHHELD
        return Status.CHANGE if self.advised.actions else Status.CHANGE_NOTHING

    @property
    def unmet_risks(self) -> list[Risk]:
        """The risks that stay above `max_chance` under the advice."""
        return [risk for risk in self.advised.risks if risk.chance > self.max_chance]

    def to_document(self) -> dict[str, Any]:
        """Return the summary in JSON's types. The service stores these documents, so a key must never change."""
        return {
            "status": self.status.value,
            "start": self.start.isoformat(),
            "level": self.level,
            "max_chance": self.max_chance,
            "bounds": {name: [float(end) for end in ends] for name, ends in self.bounds.items()},
            "goals": list(self.goals),
            "unmet_risks": [risk.kind for risk in self.unmet_risks],
            "heated": self.is_heated,
            "heat_meter": self.has_heat_meter,
            "heating_measure": self.has_heating_measure,
            "preserve_mean_temperature": self.preserves_mean_temperature,
            "area": self.area,
            "usual_heat_kwh_per_m2": self.usual_heat,
            "usual_cost_per_m2": self.usual_cost,
            "baseline": self.baseline.to_document(),
            "advised": self.advised.to_document(),
            "heater": self.heater and self.heater.to_document(),
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        return cls(
            start=pd.Timestamp(document["start"]),
            level=document["level"],
            max_chance=document["max_chance"],
            bounds={name: (low, high) for name, (low, high) in document["bounds"].items()},
            goals=tuple(document["goals"]),
            is_heated=document["heated"],
            has_heat_meter=document["heat_meter"],
            has_heating_measure=document.get("heating_measure", True),
            preserves_mean_temperature=document.get("preserve_mean_temperature", False),
            area=document["area"],
            usual_heat=document["usual_heat_kwh_per_m2"],
            usual_cost=document["usual_cost_per_m2"],
            is_withheld=document["status"] == Status.WITHHELD,
            baseline=Outcome.from_document(document["baseline"]),
            advised=Outcome.from_document(document["advised"]),
            heater=document["heater"] and Outcome.from_document(document["heater"]),
        )


def _encode_effects(effects: Effects) -> dict[str, dict[str, float]]:
    return {name: estimate._asdict() for name, estimate in effects._asdict().items()}


def _decode_effects(document: Mapping[str, Mapping[str, float]]) -> Effects:
    return Effects(**{name: Estimate(**estimate) for name, estimate in document.items()})
