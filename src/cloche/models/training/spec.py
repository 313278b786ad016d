"""The arguments of `train` as a value, validated on this machine so that any worker can run it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pandas as pd

from cloche.durations import parse_duration
from cloche.errors import InputError
from cloche.messages import Message
from cloche.models.catalog import METHODS, get_member_names, get_method_class
from cloche.models.model import Model
from cloche.models.settings import build_settings, list_setting_names
from cloche.models.training.trainer import train


@dataclass(frozen=True)
class TrainingSpec:
    name: str
    members: tuple[str, ...]
    """The members of `name` on the machine that built the spec. For `auto` they depend on what is installed."""
    horizon: pd.Timedelta
    targets: str | Sequence[str] | None
    seed: int
    settings: Mapping[str, Any]

    def train(self, log: pd.DataFrame, with_weather: bool = True) -> Model:
        if not METHODS.keys() >= set(self.members):
            raise InputError("models.worker_lacks_model", model=self.name)
        if (worker_members := get_member_names(self.name)) != self.members:
            raise InputError(
                "models.worker_members_differ",
                model=self.name,
                members=" + ".join(self.members),
                worker_members=" + ".join(worker_members),
            )
        return train(log, self.name, self.horizon, self.targets, self.seed, with_weather=with_weather, **self.settings)


def build_training_specs(
    owner: str | Message,
    names: Iterable[str],
    horizon: str | timedelta,
    targets: str | Sequence[str] | None,
    seed: int,
    settings: Mapping[str, Any],
) -> dict[str, TrainingSpec]:
    """Return a spec for each model in `names`, with those of `settings` that its members have.

    The names, horizon and settings are validated here, once. `owner` names the caller in error messages.
    """
    members_by_model = {name: get_member_names(name) for name in names}
    classes = {member: get_method_class(member) for members in members_by_model.values() for member in members}
    build_settings(owner, classes, settings)
    parsed_horizon = parse_duration(horizon)

    def select_settings(members: tuple[str, ...]) -> dict[str, Any]:
        setting_names = {name for member in members for name in list_setting_names(classes[member])}
        return {name: value for name, value in settings.items() if name in setting_names}

    return {
        name: TrainingSpec(name, members, parsed_horizon, targets, seed, select_settings(members))
        for name, members in members_by_model.items()
    }
