"""Settings classes with behavior, selected by name: built in, an entry point, or `module:Class`."""

import pkgutil
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, ClassVar, Self

from pydantic import ValidationInfo, model_validator

from fedmt.config.base import Settings
from fedmt.errors import format_suggestion


class Component(Settings):
    """A base class sets `entry_group` and `built_in`. Validating against it selects a subclass."""

    entry_group: ClassVar[str]
    built_in: ClassVar[dict[str, str]]

    name: str = ""

    @classmethod
    def get_default_components(cls, raw_settings: dict[str, Any]) -> dict[str, Any]:
        return {name: field.default for name, field in cls.model_fields.items()}

    @model_validator(mode="wrap")
    @classmethod
    def _validate_as_subclass(
        cls, raw_settings: Any, validate: Callable[[Any], Self], info: ValidationInfo
    ) -> Self:
        if isinstance(raw_settings, str):
            raw_settings = {"name": raw_settings}
        if not isinstance(raw_settings, dict):
            return validate(raw_settings)
        if "built_in" in vars(cls):
            allow_code = bool(info.context and info.context["allow_code"])
            subclass = cls._resolve_subclass(str(raw_settings.get("name", "")), allow_code)
            return subclass.model_validate(raw_settings, context=info.context)
        return validate(merge_with_defaults(raw_settings, cls.get_default_components(raw_settings)))

    @classmethod
    def _resolve_subclass(cls, name: str, allow_code: bool) -> type[Self]:
        if name in cls.built_in:
            import_path = f"fedmt.strategies.{cls.built_in[name]}"
        elif ":" in name:
            if not allow_code:
                raise ValueError(f"'{name}' names Python code to run: pass --allow-code if you trust it")
            import_path = name
        else:
            installed = {
                entry_point.name: entry_point.value for entry_point in entry_points(group=cls.entry_group)
            }
            if name not in installed:
                suggestion = format_suggestion(name, [*cls.built_in, *installed])
                raise ValueError(f"unknown {cls.__name__.lower()} '{name}': {suggestion}")
            import_path = installed[name]
        try:
            subclass = pkgutil.resolve_name(import_path)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"'{name}' cannot be imported: {error}") from None
        if not (isinstance(subclass, type) and issubclass(subclass, cls) and subclass is not cls):
            raise ValueError(f"'{name}' is not a subclass of {cls.__module__}.{cls.__name__}")
        return subclass


def merge_with_defaults(raw_settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Overriding one setting of a default component keeps its others. A different `name` discards them."""
    merged = dict(raw_settings)
    for key, default in defaults.items():
        if not isinstance(default, Component):
            continue
        value = raw_settings.get(key, {})
        value = {"name": value} if isinstance(value, str) else value
        if isinstance(value, dict) and value.get("name", default.name) == default.name:
            default_fields = {field: getattr(default, field) for field in type(default).model_fields}
            merged[key] = default_fields | merge_with_defaults(value, default_fields) if value else default
    return merged
