"""The runs of a comparison: the product of strategies, swept values and seeds."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, Field

from fedmt.config.base import Settings
from fedmt.config.loader import convert_validation_errors, get_template_file, load_config, read_settings
from fedmt.config.schema import Config
from fedmt.errors import FedmtError
from fedmt.storage.schemas import StoredDocument
from fedmt.strategies.baselines import Pooled
from fedmt.strategies.stage import load_strategy, plan_stages

MAX_RUNS = 2000
# Scores are comparable only if all runs have the same values for these keys.
_SHARED_KEYS = ("target", "into", "from", "valid", "test", "split", "seed")

type ConfigSource = str | Path | Mapping[str, Any]


class ComparisonSettings(Settings):
    """The schema of a comparison file."""

    base: str  # a configuration file or a preset
    overrides: list[str] = Field(default_factory=list)
    # Overrides by label. A label without overrides is the name of a strategy.
    strategies: Annotated[dict[str, list[str]], Field(min_length=1)] = Field(
        default_factory=lambda: {"meritfed": [], "target-only": [], "pooled-then-target": []}  # type: ignore[arg-type]
    )
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    seeds: Annotated[int, Field(ge=1, le=100)] = 3


class RunSpec(BaseModel, frozen=True):
    strategy: str
    setting: dict[str, str]  # the swept values, by key
    seed: int
    is_baseline: bool
    name: str  # of the run directory


class Manifest(StoredDocument):
    """comparison.json"""

    kind: ClassVar = "comparison"

    cells: list[RunSpec]


@dataclass(frozen=True)
class ComparisonPlan:
    base: Config
    runs: list[tuple[RunSpec, Config]]


def list_comparison_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted((get_template_file().parent / "comparisons").glob("*.yaml"))}


def build_plan(
    config_source: ConfigSource,
    overrides: Sequence[str],
    strategies: Sequence[str] | None,
    seed_count: int | None,
    sweep: Mapping[str, Sequence[Any]],
    allow_code: bool,
) -> ComparisonPlan:
    """Validates every run's configuration, so that none is rejected after hours of training."""
    raw_settings, base_source = _read_comparison_settings(config_source)
    if strategies:
        raw_settings["strategies"] = {
            name: raw_settings.get("strategies", {}).get(name, []) for name in strategies
        }
    raw_settings["sweep"] = raw_settings.get("sweep", {}) | dict(sweep)
    if seed_count is not None:
        raw_settings["seeds"] = seed_count
    with convert_validation_errors("comparison"):
        settings = ComparisonSettings.model_validate(raw_settings)
    sweep_values = {
        key: list(dict.fromkeys(map(_format_value, values))) for key, values in settings.sweep.items()
    }
    if invalid_keys := [key for key in sweep_values if key.partition(".")[0] in _SHARED_KEYS]:
        raise FedmtError(
            f"'{invalid_keys[0]}' cannot be swept: all runs of a comparison share their languages and "
            "held-out sets, and --seeds sets the number of seeds"
        )
    run_count = settings.seeds * len(settings.strategies) * math.prod(map(len, sweep_values.values()))
    if run_count > MAX_RUNS:
        raise FedmtError(f"the comparison has {run_count:,} runs, expected at most {MAX_RUNS:,}")
    base_config = load_config(base_source, [*settings.overrides, *overrides])
    runs = []
    for values, (label, label_overrides) in itertools.product(
        itertools.product(*sweep_values.values()), settings.strategies.items()
    ):
        setting = dict(zip(sweep_values, values, strict=True))
        strategy_overrides = label_overrides or [f"strategy.name={label}"]
        sweep_overrides = [f"{key}={value}" for key, value in setting.items()]
        # Command-line overrides apply to every strategy, so they follow `strategy.name`.
        config = load_config(
            base_source, [*settings.overrides, *strategy_overrides, *overrides, *sweep_overrides]
        )
        _validate_shared_keys(label, config, base_config)
        strategy = load_strategy(config, allow_code)
        plan_stages(strategy, config)
        for seed in range(base_config.seed, base_config.seed + settings.seeds):
            spec = RunSpec(
                strategy=label,
                setting=setting,
                seed=seed,
                is_baseline=isinstance(strategy, Pooled),
                name=_build_run_name(label, setting, seed),
            )
            runs.append((spec, config.model_copy(update={"seed": seed})))
    # Sorted by seed, so that the strategies of an unfinished comparison have equally many runs.
    return ComparisonPlan(base_config, sorted(runs, key=lambda run: run[0].seed))


def _read_comparison_settings(config_source: ConfigSource) -> tuple[dict[str, Any], ConfigSource]:
    """Returns the raw comparison settings, and the source of the base configuration."""
    if isinstance(config_source, Mapping):
        return {"base": ""}, config_source
    file = (
        Path(config_source)
        if Path(config_source).is_file()
        else list_comparison_presets().get(str(config_source))
    )
    raw_settings = read_settings(file) if file else {}
    if file is None or "base" not in raw_settings:
        return {"base": str(config_source)}, config_source
    base_file = file.parent / str(raw_settings["base"])
    return raw_settings, base_file if base_file.is_file() else str(raw_settings["base"])


def _validate_shared_keys(label: str, config: Config, base_config: Config) -> None:
    included_fields = {*_SHARED_KEYS, "from_"}
    expected, actual = (
        base_config.model_dump(include=included_fields),
        config.model_dump(include=included_fields),
    )
    for key in _SHARED_KEYS:
        if actual[key] != expected[key]:
            raise FedmtError(f"'{label}' changes '{key}', which all runs of a comparison must share")


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _build_run_name(label: str, setting: Mapping[str, str], seed: int) -> str:
    raw_name = "_".join([label, *(f"{key.rpartition('.')[2]}-{value}" for key, value in setting.items())])
    sanitized_name = re.sub(r"[^\w.-]", "-", raw_name)[:80].lstrip(".")
    digest = hashlib.sha256(repr((label, setting)).encode()).hexdigest()[:6]
    return f"{sanitized_name}{f'-{digest}' * (sanitized_name != raw_name)}_seed-{seed}"
