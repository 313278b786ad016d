"""Crop profiles: the limits beyond which a grower wants a warning. Each crop is one TOML file in this directory."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

from cloche.climate.limits import Limits
from cloche.errors import InputError
from cloche.messages import TranslatedName
from cloche.messages.reasons import describe_os_error

PROFILE_DIRECTORY = Path(__file__).parent
GENERAL = "general"
"""The profile for no particular crop. It also supplies the limits that another profile omits."""

_ALIASES = {"西红柿": "tomato", "青瓜": "cucumber", "青椒": "pepper", "彩椒": "pepper"}


@dataclass(frozen=True)
class Profile:
    """A crop, or one of its growth stages."""

    name: str
    titles: Mapping[str, str]
    """Its display name, by language."""
    values: Mapping[str, Any]
    sources: Mapping[str, str]
    stages: Mapping[str, Profile] = field(default_factory=dict)

    def get_title(self, language: str) -> str:
        return self.titles.get(language, self.titles.get("en", self.name))

    def get_stage(self, stage: str | None) -> Profile:
        """Return the profile of `stage`, or this one for None."""
        if stage is None:
            return self
        if profile := _find_profile(stage, self.stages):
            return profile
        crop = TranslatedName(self.name, self.titles)
        if not self.stages:
            raise InputError("climate.no_stages", crop=crop, stage=stage)
        raise InputError("climate.unknown_stage", crop=crop, stage=stage, stages=_list_names(self.stages))

    def build_limits(self, **overrides: Any) -> Limits:
        """Return the profile's limits with `overrides` applied. None turns a risk off."""
        names = [limit.name for limit in fields(Limits)]
        if unknown := [name for name in (*self.values, *overrides) if name not in names]:
            raise InputError("climate.unknown_limit", name=unknown[0], names=names)
        return Limits(**{**self.values, **overrides})


def limits(crop: str | None = None, stage: str | None = None, **overrides: Any) -> Limits:
    """Return the limits of a built-in `crop` at a growth `stage`, with `overrides` applied."""
    return get_profile(crop).get_stage(stage).build_limits(**overrides)


def get_profile(crop: str | None = None) -> Profile:
    """Return a built-in profile by its name in either language. The name is never treated as a path."""
    name = (crop or GENERAL).strip()
    if profile := _find_profile(_ALIASES.get(name, name), load_profiles()):
        return profile
    general = TranslatedName(GENERAL, load_profiles()[GENERAL].titles)
    raise InputError("climate.unknown_crop", crop=crop, crops=_list_names(load_profiles()), general=general)


@cache
def load_profiles() -> dict[str, Profile]:
    return {path.stem: read_profile(path) for path in sorted(PROFILE_DIRECTORY.glob("*.toml"))}


def read_profile(path: str | os.PathLike[str]) -> Profile:
    """Read a crop's TOML file, built-in or the user's."""
    path, general_path = Path(path), PROFILE_DIRECTORY / f"{GENERAL}.toml"
    parent = Profile("", {}, {}, {}) if path == general_path else read_profile(general_path)
    try:
        return _parse_profile(path.stem, tomllib.loads(path.read_text(encoding="utf-8-sig")), parent)
    except OSError as error:
        raise InputError("climate.unreadable_file", path=path, reason=describe_os_error(error)) from error
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError("climate.invalid_toml", path=path, reason=str(error)) from error
    except InputError as error:
        error.add_source(path)
        raise


def _parse_profile(name: str, table: Any, parent: Profile) -> Profile:
    """Build the profile in `table`, which inherits the limits of `parent` that it does not set."""
    if not isinstance(table, dict) or not isinstance(table.get("stages", {}), dict):
        raise InputError("climate.invalid_stages")
    title, stages = table.pop("name", name), table.pop("stages", {})
    titles = {language: str(text) for language, text in (title if isinstance(title, dict) else {"en": title}).items()}
    values, sources = dict(parent.values), dict(parent.sources)
    for key, entry in table.items():
        value, sources[key] = (
            (entry.get("value", entry), entry.get("source", "")) if isinstance(entry, dict) else (entry, "")
        )
        values[key] = None if value == "off" else value
    profile = Profile(name, titles, values, sources)
    profile.build_limits()  # Validates the values.
    stage_profiles = {key: _parse_profile(key, stage, profile) for key, stage in stages.items()}
    return Profile(name, titles, values, sources, stage_profiles)


def _list_names(profiles: Mapping[str, Profile]) -> list[TranslatedName]:
    return [TranslatedName(profile.name, profile.titles) for profile in profiles.values()]


def _find_profile(name: str, profiles: Mapping[str, Profile]) -> Profile | None:
    key = name.strip().casefold()
    for profile in profiles.values():
        if key in map(str.casefold, (profile.name, *profile.titles.values())):
            return profile
    return None
