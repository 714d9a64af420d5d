"""Weightings: client selection and aggregation weights."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from fedmt.config.base import Fraction
from fedmt.errors import FedmtError
from fedmt.strategies.component import Component
from fedmt.strategies.lookahead import LookaheadEvaluator
from fedmt.strategies.round import ClientInfo, Round, normalize_weights

# Two clients per round use two cores. It changes the result, so it is a setting, independent of the hardware.
DEFAULT_DRAWS = 2


class Weighting(Component):
    entry_group: ClassVar = "fedmt.weightings"
    built_in: ClassVar = {
        "fixed": "weighting:Fixed",
        "merit": "meritopt:Merit",
        "cheap-merit": "meritfed:CheapMerit",
        "optuna": "fedavg_optuna:Tuned",
    }

    def select_clients(self, round_: Round) -> list[str]:
        """The names of the clients that train. A client that is listed twice sends two updates."""
        return list(round_.clients)

    def plan_weights(self, round_: Round, names: Sequence[str]) -> Sequence[float]:
        """For a rule that fixes the weights before the round. By default, those of the previous round."""
        return round_.get_stored_weights(names)

    def cost(self, round_: Round) -> float:
        """The batches that `weigh` will spend, so that the round can be kept within the budget."""
        return 0

    @abstractmethod
    def weigh(self, round_: Round, trial: LookaheadEvaluator) -> Sequence[float]:
        """A weight for each of `trial.updates`. The caller normalizes them."""


class Fixed(Weighting):
    """Weights that are independent of the validation loss."""

    name: str = "fixed"
    # Sampling in proportion to the batch counts is equivalent to pooling the corpora.
    by: Literal["equal", "size", "batches"] = "size"
    temperature: PositiveFloat = 1  # values above 1 make the weights more uniform
    target_share: Fraction = 0  # the minimum total weight of the target's clients
    weights: dict[str, NonNegativeFloat] | None = None  # explicit weights, overriding the above
    draws: PositiveInt | None = None  # sample this many clients by weight, instead of selecting all

    @model_validator(mode="after")
    def _require_positive_weight(self) -> Self:
        if self.weights is not None and not any(self.weights.values()):
            raise ValueError(f"weights must have at least one positive value, got {self.weights}")
        return self

    def select_clients(self, round_: Round) -> list[str]:
        names = list(round_.clients)
        weights = self.compute_weights(round_, names)
        if self.draws:
            return sample_clients(round_, names, weights, self.draws)
        return [name for name, weight in zip(names, weights, strict=True) if weight]

    def weigh(self, round_: Round, trial: LookaheadEvaluator) -> Sequence[float]:
        names = list(round_.clients)
        round_.memory["weights"] = dict(zip(names, self.compute_weights(round_, names), strict=True))
        return (
            [1] * len(trial.client_names) if self.draws else self.compute_weights(round_, trial.client_names)
        )

    def plan_weights(self, round_: Round, names: Sequence[str]) -> Sequence[float]:
        return self.compute_weights(round_, names)

    def compute_weights(self, round_: Round, names: Sequence[str]) -> list[float]:
        if self.weights is not None:
            if missing_names := [name for name in names if name not in self.weights]:
                raise FedmtError(
                    f"weights has no entry for {', '.join(missing_names)}; set 0 to exclude a client"
                )
            return normalize_weights([self.weights[name] for name in names])
        clients = [round_.clients[name] for name in names]
        sizes = [
            {"equal": 1, "size": client.pair_count, "batches": client.batches_per_epoch}[self.by]
            for client in clients
        ]
        max_size = max(sizes)
        tempered_sizes = [(size / max_size) ** (1 / self.temperature) for size in sizes]
        return enforce_target_share(clients, tempered_sizes, self.target_share)


def enforce_target_share(
    clients: Sequence[ClientInfo], sizes: Sequence[float], min_share: float
) -> list[float]:
    """Normalize `sizes`, then rescale so that the target's clients total at least `min_share`."""
    weights = normalize_weights(sizes)
    target_total = sum(weight for weight, client in zip(weights, clients, strict=True) if client.is_target)
    if not 0 < target_total < min_share:
        return weights
    factors = (
        min_share / target_total if client.is_target else (1 - min_share) / (1 - target_total)
        for client in clients
    )
    return [weight * factor for weight, factor in zip(weights, factors, strict=True)]


def sample_clients(
    round_: Round, names: Sequence[str], weights: Sequence[float], sample_count: int
) -> list[str]:
    """Systematic sampling: unbiased like independent sampling, with lower variance."""
    offset = round_.random.random() / sample_count
    sampled_names: list[str] = []
    for name, weight in zip(names, weights, strict=True):
        while offset < weight and len(sampled_names) < sample_count:
            sampled_names.append(name)
            offset += 1 / sample_count
        offset -= weight
    return sampled_names
