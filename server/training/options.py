"""What a run is started with, and resolving that to the configuration that it stores."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from fedmt.compute.hardware import resolve_hardware
from fedmt.config.schema import Config
from fedmt.core.cancellation import CancellationToken
from fedmt.errors import FedmtError
from fedmt.models.registry import get_model_family
from fedmt.observer import Observer
from fedmt.server.aggregation.discovery import OnlineNodesGetter
from fedmt.storage.resume_checks import reject_changed_settings
from fedmt.storage.run_directory import RunDirectory
from fedmt.strategies.muon import resolve_optimizers
from fedmt.strategies.stage import Strategy


@dataclass(frozen=True)
class RunOptions:
    config: Config
    strategy: Strategy
    output_directory: Path
    resume: bool = False
    observer: Observer = field(default_factory=Observer)
    cancellation: CancellationToken = field(default_factory=CancellationToken)
    start_time: float = field(default_factory=time.monotonic)
    get_online_nodes: OnlineNodesGetter | None = None


def resolve_config(options: RunOptions, directory: RunDirectory) -> Config:
    """With nothing left to defaults or to the machine. A resumed run keeps its stored values."""
    requested, strategy = options.config, options.strategy
    stored = directory.config if directory.config_file.exists() else None
    hardware, transfer = requested.hardware, requested.transfer
    if stored and options.get_online_nodes and directory.checkpoint_directory.exists():
        # A deployment's clients may join and leave. Those that have left remain part of the run's record.
        requested = requested.model_copy(update={"clients": stored.clients | requested.clients})
        stored = stored.model_copy(update={"clients": requested.clients | stored.clients})
    if stored:
        unset_keys = [
            key for key in ("device", "threads", "precision") if getattr(hardware, key) in ("auto", None)
        ]
        hardware = hardware.model_copy(update={key: getattr(stored.hardware, key) for key in unset_keys})
        transfer = stored.transfer if transfer == "auto" else transfer
    if any(stage.rule.needs_full_precision for stage in strategy.plan()):
        if hardware.precision == "bfloat16":
            raise FedmtError(f"the strategy '{strategy.name}' needs hardware.precision=float32")
        hardware = hardware.model_copy(update={"precision": "float32"})
    hardware = resolve_hardware(hardware, requested.model, len(requested.clients))
    model = get_model_family(requested.model).pin_settings(stored.model if stored else None)
    resolved = {
        "hardware": hardware,
        "model": model,
        "step_limits": (stored.step_limits if stored else {}) | requested.step_limits,
        "transfer": hardware.precision if transfer == "auto" else transfer,
        "strategy": resolve_optimizers(strategy.model_dump(mode="json"), model),
    }
    config = requested.model_copy(update=resolved)
    if stored:
        reject_changed_settings(stored, config)
    if resolve_optimizers(requested.strategy, model) != requested.strategy:
        options.observer.notice(
            f"muon supports only the model 'transformer', so '{model.name}' trains with adam"
        )
    return config
