"""Rejecting a resume with settings or data that differ from the stored run's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedmt.config.schema import Budget, Config
from fedmt.errors import FedmtError

# These do not affect the model. Corpora are compared by content instead, so that they may move.
_EXCLUDED_FROM_COMPARISON: dict[str, Any] = dict.fromkeys(
    ("budget", "runtime", "ray", "checkpoint", "faults", "scoring", "tensorboard", "valid", "test"), True
) | {"hardware": {"workers"}, "clients": True, "step_limits": True}


def reject_changed_settings(stored: Config, requested: Config) -> None:
    def get_comparable_settings(config: Config) -> dict[str, Any]:
        languages = {name: corpus.language for name, corpus in config.clients.items()}
        settings = config.map_paths(lambda path: Path(path).name).model_dump(
            mode="json", exclude=_EXCLUDED_FROM_COMPARISON
        )
        return flatten_settings(settings | {"clients": languages})

    reject_changes("settings", get_comparable_settings(stored), get_comparable_settings(requested))
    stored_amount, stored_unit = _get_amount_and_unit(stored.budget)
    amount, unit = _get_amount_and_unit(requested.budget)
    if unit != stored_unit or amount < stored_amount:
        raise FedmtError(
            f"cannot resume with budget.{unit}={amount:.12g}: the budget was {stored_amount:.12g} "
            f"{stored_unit}, and can only be increased, in the same unit"
        )


def _get_amount_and_unit(budget: Budget) -> tuple[float, str]:
    return (budget.minutes, "minutes") if budget.minutes else (budget.batches, "batches")


def reject_changes(subject: str, stored_values: Mapping[str, Any], current_values: Mapping[str, Any]) -> None:
    if changes := describe_changes(stored_values, current_values):
        raise FedmtError(f"cannot resume with other {subject}:\n{changes}")


def describe_changes(stored_values: Mapping[str, Any], current_values: Mapping[str, Any]) -> str:
    return "\n".join(
        f"  {key}: was {stored_values.get(key, 'not set')}, now {current_values.get(key, 'not set')}"
        for key in sorted(stored_values.keys() | current_values.keys())
        if stored_values.get(key) != current_values.get(key)
    )


def flatten_settings(value: Any, key: str = "") -> dict[str, Any]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {key.removeprefix("."): value}
    return {
        path: leaf
        for name, child in value.items()
        for path, leaf in flatten_settings(child, f"{key}.{name}").items()
    }
