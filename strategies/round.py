"""The information about a round that a weighting receives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any


@dataclass(frozen=True)
class ClientInfo:
    pair_count: int
    batches_per_epoch: int
    is_target: bool = False


@dataclass(frozen=True)
class Round:
    number: int  # within the stage, starting at 0
    stage_fraction: float  # from 0 to 1
    clients: Mapping[str, ClientInfo]  # the stage's clients that are currently available
    seed: int = 0
    loss_cost: float = 0  # the cost of one `trial.loss` call, in batches
    # The weighting's state, which is checkpointed and must be JSON-serializable. If it has per-client
    # "weights", they are reported instead of the round's aggregation weights.
    memory: dict[str, Any] = field(default_factory=dict)
    # Optuna trials, as {"weights", "loss", "parameters"}, to be stored as a study.
    study: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def random(self) -> Random:
        return Random(self.seed)

    def get_stored_weights(self, names: Sequence[str]) -> list[float]:
        """The stored weights of `names`, normalized. They are initially uniform."""
        stored_weights = self.memory.get("weights", {})
        return normalize_weights([stored_weights.get(name, 1 / len(self.clients)) for name in names])

    def store_weights(self, names: Sequence[str], weights: Sequence[float]) -> None:
        """Redistribute the total weight of `names`. Excluded clients keep theirs until they reconnect."""
        stored_weights = dict.fromkeys(self.clients, 1 / len(self.clients)) | self.memory.get("weights", {})
        subset_total = sum(stored_weights[name] for name in names)
        self.memory["weights"] = stored_weights | {
            name: subset_total * weight for name, weight in zip(names, weights, strict=True)
        }


def normalize_weights(weights: Sequence[float]) -> list[float]:
    total = sum(weights)
    return [weight / total if total else 1 / len(weights) for weight in weights]
