"""Applying KEY=VALUE overrides to settings that are not validated yet."""

from typing import Any

from fedmt.config.models import FROM_SCRATCH_MODELS
from fedmt.config.yaml_parsing import parse_yaml
from fedmt.errors import FedmtError

# The key that a shorthand value expands to, so that an override can add a sibling key.
_SHORTHAND_KEYS = {
    "strategy": "name",
    "model": "name",
    "clients": "files",
    "valid": "files",
    "test": "files",
}
# The top-level key that an override removes: the opposite direction, or a group with alternative units.
_CONFLICTING_KEYS = {"into": "from", "from": "into", "budget": "budget", "batch": "batch"}


def parse_override(override: str) -> tuple[list[str], Any]:
    """The components of the dotted key, and the value."""
    key, separator, value_text = override.partition("=")
    if not key or not separator:
        raise FedmtError(f"'{override}' is not KEY=VALUE, as in budget.batches=2000")
    return key.split("."), parse_yaml(value_text.encode(), override)


def apply_override(raw_settings: dict[str, Any], key_path: list[str], value: Any) -> dict[str, Any]:
    """A copy of `raw_settings` with `key_path` set to `value`, or removed if `value` is None."""
    conflicting_key = _find_conflicting_key(raw_settings, key_path, value)
    remaining_settings = {key: setting for key, setting in raw_settings.items() if key != conflicting_key}
    return _set_nested_value(remaining_settings, key_path, value, _SHORTHAND_KEYS.get(key_path[0]))


def _find_conflicting_key(raw_settings: dict[str, Any], key_path: list[str], value: Any) -> str | None:
    """Selecting another strategy or model family also discards the previous one's settings."""
    strategy, model = raw_settings.get("strategy"), raw_settings.get("model")
    if key_path == ["strategy", "name"] and isinstance(strategy, dict):
        return "strategy" if strategy.get("name", value) != value else None
    if key_path == ["model", "name"] and isinstance(model, dict):
        # Pretrained models share their settings, so that a local directory can replace a hub name.
        families = {
            name if name in FROM_SCRATCH_MODELS else None
            for name in (str(value), model.get("name", "transformer"))
        }
        return "model" if len(families) > 1 else None
    return _CONFLICTING_KEYS.get(key_path[0])


def _set_nested_value(
    group: Any, key_path: list[str], value: Any, shorthand_key: str | None
) -> dict[str, Any]:
    key, *nested_keys = key_path
    if group is None:
        group = {}
    elif shorthand_key and isinstance(group, str | list):
        group = {shorthand_key: group}
    if not isinstance(group, dict):
        raise FedmtError(
            f"cannot set '{key}' inside {group!r:.60}, which is not a mapping: override the whole value"
        )
    if nested_keys:
        return group | {key: _set_nested_value(group.get(key), nested_keys, value, shorthand_key)}
    if value is None:
        return {name: setting for name, setting in group.items() if name != key}
    return group | {key: value}
