"""Converting keyword arguments, or the strings of `--set`, to dataclasses of settings."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

lazy from pydantic import TypeAdapter, ValidationError

from cloche.errors import InputError
from cloche.messages import Message
from cloche.messages.reasons import describe_validation_error


def build_settings[T](
    owner: str | Message, classes: Mapping[str, type[T]], settings: Mapping[str, Any]
) -> dict[str, T]:
    """Instantiate each dataclass in `classes` with those of `settings` that are its fields, converted to their types.

    `owner` names what takes the settings, for error messages. A setting that no class has is an error.
    """
    # Without settings there is nothing to convert, and pydantic is slow to import.
    if not settings:
        return {name: settings_class() for name, settings_class in classes.items()}

    valid_names = [name for settings_class in classes.values() for name in list_setting_names(settings_class)]
    if unknown_names := [name for name in settings if name not in valid_names]:
        if not valid_names:
            raise InputError("models.no_settings", owner=owner, name=unknown_names[0])
        raise InputError("models.unknown_setting", owner=owner, name=unknown_names[0], choices=valid_names)
    return {name: _validate_settings(owner, settings_class, settings) for name, settings_class in classes.items()}


def list_setting_names(settings_class: type) -> list[str]:
    return [field.name for field in fields(settings_class)]


def check_range(settings: object, **ranges: tuple[float, float]) -> None:
    """Raise if an attribute of `settings` lies outside its inclusive range. None is not checked."""
    for name, (low, high) in ranges.items():
        value = getattr(settings, name)
        if value is not None and not low <= value <= high:
            raise InputError("models.setting_out_of_range", name=name, low=low, high=high, value=value)


def check_bounds(name: str, bounds: tuple[float, float], limits: tuple[float, float]) -> None:
    """Raise unless `bounds`, the value of the setting `name`, are in order and within `limits`."""
    if not limits[0] <= bounds[0] <= bounds[1] <= limits[1]:
        raise InputError("published.invalid_bounds", name=name, low=limits[0], high=limits[1], value=bounds)


def _validate_settings[T](owner: str | Message, settings_class: type[T], settings: Mapping[str, Any]) -> T:
    values = {name: settings[name] for name in list_setting_names(settings_class) if name in settings}
    try:
        return TypeAdapter(settings_class).validate_python(values)
    except ValidationError as error:
        details = error.errors()[0]
        if details["loc"]:
            name, value = details["loc"][0], str(details["input"])
            raise InputError(
                "models.invalid_setting", owner=owner, name=name, value=value, reason=describe_validation_error(details)
            ) from error
        # An error without a field comes from `__post_init__`. A user's own method may raise a plain ValueError there.
        cause = details.get("ctx", {}).get("error", details["msg"])
        raise (cause if isinstance(cause, InputError) else InputError(str(cause))) from None
