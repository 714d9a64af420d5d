"""MeritOpt: Algorithm 1 of Moskvoretskii et al. (2024), with the variants of its Appendix D."""

import math
from collections.abc import Sequence

from pydantic import PositiveFloat, PositiveInt, SerializeAsAny

from fedmt.config.base import Fraction
from fedmt.strategies.local_updates import Gradient
from fedmt.strategies.lookahead import LookaheadEvaluator
from fedmt.strategies.optimizers import Adam, Optimizer
from fedmt.strategies.round import Round, normalize_weights
from fedmt.strategies.stage import AdaptiveBatch, ClientSelector, Stage, Strategy
from fedmt.strategies.weighting import Weighting


def apply_mirror_descent_step(
    weights: Sequence[float], gradient: Sequence[float], step_size: float
) -> list[float]:
    """Equation 2. The lower bound prevents underflow to 0, from which a weight could not recover."""
    logits = [
        math.log(max(weight, 1e-300)) - step_size * derivative
        for weight, derivative in zip(weights, gradient, strict=True)
    ]
    max_logit = max(logits)
    return normalize_weights([math.exp(logit - max_logit) for logit in logits])


class Merit(Weighting):
    """Line 6: stochastic mirror descent on the validation loss after the optimizer's step."""

    name: str = "merit"
    steps: PositiveInt = 5
    lr: PositiveFloat = 0.1
    drop_below: Fraction = 0  # Drop variant: after each epoch, permanently drop clients below this weight
    drop_target: bool = False
    # Cycle variant: optimize the weights in one of this many epochs. The others train only the top client.
    cycle: PositiveInt = 1

    def select_clients(self, round_: Round) -> list[str]:
        names = self._get_remaining_clients(round_)
        if self._should_optimize_weights(round_):
            return names
        return [max(zip(round_.get_stored_weights(names), names, strict=True))[1]]

    def cost(self, round_: Round) -> float:
        return self.steps if self._should_optimize_weights(round_) else 0

    def weigh(self, round_: Round, trial: LookaheadEvaluator) -> Sequence[float]:
        weights = round_.get_stored_weights(trial.client_names)
        if self._should_optimize_weights(round_):
            for _ in range(self.steps):
                weights = apply_mirror_descent_step(weights, trial.gradient(weights), self.lr)
            round_.store_weights(trial.client_names, weights)
        if self.drop_below and (round_.number + 1) % _get_rounds_per_epoch(round_) == 0:
            self._drop_low_weight_clients(round_)
        return weights

    def _should_optimize_weights(self, round_: Round) -> bool:
        epoch = round_.number // _get_rounds_per_epoch(round_)
        return epoch % self.cycle == 0 and len(self._get_remaining_clients(round_)) > 1

    def _get_remaining_clients(self, round_: Round) -> list[str]:
        dropped_names = round_.memory.get("dropped", [])
        return [name for name in round_.clients if name not in dropped_names] or list(round_.clients)

    def _drop_low_weight_clients(self, round_: Round) -> None:
        names = self._get_remaining_clients(round_)
        weights = round_.get_stored_weights(names)
        for name, weight in zip(names, weights, strict=True):
            is_protected = round_.clients[name].is_target and not self.drop_target
            if weight < min(self.drop_below, max(weights)) and not is_protected:
                round_.memory.setdefault("dropped", []).append(name)
                round_.memory["weights"][name] = 0


def _get_rounds_per_epoch(round_: Round) -> int:
    """An epoch is one pass over the target's corpus, or over the smallest if there is no target client."""
    return min((not client.is_target, client.batches_per_epoch) for client in round_.clients.values())[1]


class MeritOpt(Strategy):
    name: str = "meritopt"
    clients: ClientSelector = "all"
    rule: Gradient = Gradient(clip=None)
    weighting: Merit = Merit()
    optimizer: SerializeAsAny[Optimizer] = Adam()
    adaptive_batch: AdaptiveBatch | None = None
    plain_first: Fraction = 0  # the fraction of the budget for a preceding pooled stage

    def plan(self) -> list[Stage]:
        merit_stage = self.create_stage("meritopt", share=1 - self.plain_first)
        if not self.plain_first:
            return [merit_stage]
        return [Stage(clients=self.clients, share=self.plain_first, optimizer=self.optimizer), merit_stage]
