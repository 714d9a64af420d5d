"""Everything that a run needs to resume. Renaming or adding a field needs a migration."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel, RootModel
from torch import Tensor

from fedmt.compute.disk_offload import offload_to_disk
from fedmt.errors import FedmtError
from fedmt.storage.schemas import Metrics, MissedRounds, Scores

# The budget is counted in integer cost units, so that it adds up exactly. A forward pass costs 1.
UNITS_PER_BATCH = 3
# A key of the optimizer state, so that it is checkpointed: the clients' copy, with low-bit transfers.
CLIENT_PARAMETERS = "client_parameters"

ParameterLayout = list[tuple[str, tuple[int, ...]]]


class WeightSums(RootModel[dict[str, float]]):
    root: dict[str, float] = {}

    def add_weights(self, weights: dict[str, float], cost_units: int) -> None:
        for name, weight in weights.items():
            self.root[name] = self.root.get(name, 0) + weight * cost_units

    def compute_means(self) -> dict[str, float]:
        total = sum(self.root.values())
        return {name: weight_sum / total for name, weight_sum in self.root.items()}


class StageProgress(BaseModel, extra="forbid"):
    index: int = 0
    start_cost_units: int = 0
    planned_budget: float | None = None  # in batches when the stage started, which a raised budget exceeds
    round: int = 0
    local_steps: dict[str, int] = {}  # by client
    client_states: dict[str, str] = {}  # the version of each client's stored state
    weighting_state: dict[str, Any] = {}
    best_chrf: float = -1
    validations_without_improvement: int = 0
    is_done: bool = False


class TrainingProgress(BaseModel, extra="forbid"):
    budget: int
    minutes: float | None = None  # that the budget was derived from
    data_fingerprints: dict[str, str]
    # The readers of format 1 yielded other pairs for some files.
    are_fingerprints_outdated: bool = False
    keeps_stored_sets: bool = False
    parameter_layout: ParameterLayout | None  # None in format 1, whose order the models still have
    start_valid_loss: float
    start_test: Scores | None = None
    stage: StageProgress = StageProgress()
    round: int = 0
    cost_units: int = 0
    seconds: float = 0
    bytes: int = 0
    batch_cursors: dict[str, int] = {}  # each client's next batch
    valid_cursor: int = 0
    weights: dict[str, float] = {}
    total_weight_sums: WeightSums = WeightSums()
    recent_weight_sums: WeightSums = WeightSums()  # since the last validation, like the two below
    loss_sum: float = 0
    token_sum: int = 0
    metrics: list[Metrics] = []
    studies: dict[str, list[dict[str, Any]]] = {}
    missed: list[MissedRounds] = []

    @property
    def batches(self) -> float:
        return round(self.cost_units / UNITS_PER_BATCH, 2)

    @property
    def best_metrics(self) -> Metrics:
        """By chrF++, and among equals by loss."""
        return max(self.metrics, key=lambda metrics: (metrics.valid_chrf, -metrics.valid_loss))


@dataclass
class TrainingState:
    progress: TrainingProgress
    parameters: Tensor
    ema_parameters: Tensor  # these are validated
    best_parameters: Tensor  # on the CPU
    optimizer_state: dict[str, Tensor] = field(default_factory=dict)
    # Not stored: the `client_states` of the checkpoints on disk, which the clients must keep.
    checkpointed_client_states: list[dict[str, str]] = field(default_factory=list)

    @classmethod
    def from_parameters(cls, progress: TrainingProgress, parameters: Tensor, offload_directory: Path) -> Self:
        """It takes ownership of `parameters`."""
        ema, best = (
            offload_to_disk(values, offload_directory, copy=True) for values in (parameters, parameters.cpu())
        )
        return cls(progress, parameters, ema, best)

    def grow_layout(self, layout: ParameterLayout, initial_parameters: Tensor) -> None:
        """Add the embedding rows of new tokens, at their values in `initial_parameters`."""
        stored = self.progress.parameter_layout or layout
        stored_sizes, sizes = ([math.prod(shape) for _, shape in side] for side in (stored, layout))

        def grow_tensor(tensor: Tensor, grown: Tensor) -> Tensor:
            destinations = dict(zip(dict(layout), grown.split(sizes), strict=True))
            for (name, _), values in zip(stored, tensor.split(stored_sizes), strict=True):
                destinations[name][: len(values)] = values
            return grown

        for key, tensor in self.optimizer_state.items():
            if len(tensor) == len(self.parameters):
                self.optimizer_state[key] = grow_tensor(tensor, tensor.new_zeros(sum(sizes)))
        self.parameters, self.ema_parameters, self.best_parameters = (
            grow_tensor(tensor, initial_parameters.to(tensor.device, copy=True))
            for tensor in (self.parameters, self.ema_parameters, self.best_parameters)
        )
        self.optimizer_state.pop(CLIENT_PARAMETERS, None)
        self.progress.stage.client_states.clear()
        self.progress.parameter_layout = layout

    def adopt_layout(self, layout: ParameterLayout) -> None:
        """Reorder the flat tensors in place from their stored layout to the model's."""
        stored = self.progress.parameter_layout or layout
        sizes = [math.prod(shape) for _, shape in stored]
        if differences := set(stored) ^ set(layout):
            raise FedmtError(
                f"the checkpoint does not match the model in the parameter {min(differences)[0]}"
            )
        if sum(sizes) != len(self.parameters):
            raise FedmtError(
                f"the checkpoint has {len(self.parameters):,} parameters, expected {sum(sizes):,}"
            )
        if stored != layout:
            for tensor in (
                self.parameters,
                self.ema_parameters,
                self.best_parameters,
                *self.optimizer_state.values(),
            ):
                if len(tensor) == sum(sizes):
                    slices = dict(zip(stored, tensor.split(sizes), strict=True))
                    tensor.copy_(torch.cat([slices[parameter] for parameter in layout]))
        self.progress.parameter_layout = layout
