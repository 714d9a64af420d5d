"""A low-cost variant of MeritFed: sample clients by weight, and score each update when it arrives."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveInt, SerializeAsAny

from fedmt.config.base import Fraction
from fedmt.strategies.local_updates import Gradient, LocalSteps, Rule, StatefulSteps
from fedmt.strategies.lookahead import LookaheadEvaluator
from fedmt.strategies.meritopt import apply_mirror_descent_step
from fedmt.strategies.muon import Muon
from fedmt.strategies.optimizers import AVERAGING, Optimizer
from fedmt.strategies.round import Round, normalize_weights
from fedmt.strategies.stage import ClientSelector, Stage, Strategy
from fedmt.strategies.weighting import DEFAULT_DRAWS, Weighting, enforce_target_share, sample_clients

_MEAN_WINDOW, _VARIANCE_WINDOW = 8, 50  # EMA windows of the weight gradients, in updates
_MAX_Z_SCORE = 3  # standardized weight gradients are clamped to this


class CheapMerit(Weighting):
    """Weight each client by `size_prior * exp(-tilt * mean_weight_gradient)`, normalized."""

    name: str = "cheap-merit"
    every: PositiveInt = 16  # rounds between validation passes
    passes: PositiveInt = 5  # the EMA window of the validation gradient, in validation passes
    memory: PositiveInt = 100  # the EMA window of a client's weight gradient, in its updates
    tilt: NonNegativeFloat = 4  # the inverse temperature
    contrast: Annotated[float, Field(ge=0, le=1)] = 0.5  # discounts input-independent (fluency) gains
    target_share: Annotated[float, Field(gt=0, lt=1)] = 0.08  # the target's minimum in the size prior
    floor: Fraction = 0.01  # the uniform fraction of the weight, so that any client's weight can recover
    draws: PositiveInt | None = DEFAULT_DRAWS  # None selects every client and aggregates by weight

    def select_clients(self, round_: Round) -> list[str]:
        names = list(round_.clients)
        if not self.draws:
            return names
        return sample_clients(round_, names, list(self._compute_client_weights(round_).values()), self.draws)

    def plan_weights(self, round_: Round, names: Sequence[str]) -> Sequence[float]:
        return self._compute_aggregation_weights(round_, names)

    def cost(self, round_: Round) -> float:
        return self._should_validate(round_) * (2 if self.contrast else 1)

    def weigh(self, round_: Round, trial: LookaheadEvaluator) -> Sequence[float]:
        if self._should_validate(round_):
            weights = self._compute_aggregation_weights(round_, trial.client_names)
            trial.update_validation_gradient_ema(weights, self.contrast, 1 / self.passes)
        if weight_gradients := trial.estimate_weight_gradients():
            self._record_weight_gradients(round_.memory, trial.client_names, weight_gradients)
        round_.memory["weights"] = self._compute_client_weights(round_)
        return self._compute_aggregation_weights(round_, trial.client_names)

    def _should_validate(self, round_: Round) -> bool:
        return len(round_.clients) > 1 and round_.number % self.every == 0

    def _record_weight_gradients(
        self, state: dict[str, Any], names: Sequence[str], weight_gradients: Sequence[float]
    ) -> None:
        """Weight gradients shrink with the learning rate. Standardized, one `tilt` suits the whole stage."""

        def update_ema(key: str, values: Sequence[float], window: int) -> float:
            previous_mean = state.get(key, batch_mean := fmean(values))
            state[key] = mean = float(
                previous_mean + min(1, len(values) / window) * (batch_mean - previous_mean)
            )
            return mean

        gradient_mean = update_ema("gradient_mean", weight_gradients, _MEAN_WINDOW)
        squared_deviations = [(gradient - gradient_mean) ** 2 for gradient in weight_gradients]
        standard_deviation = math.sqrt(update_ema("gradient_variance", squared_deviations, _VARIANCE_WINDOW))
        client_means = state.setdefault("mean_weight_gradients", {})
        for name, gradient in zip(names, weight_gradients, strict=True):
            z_score = (gradient - gradient_mean) / (standard_deviation or 1)
            z_score = min(max(z_score, -_MAX_Z_SCORE), _MAX_Z_SCORE)
            client_mean = client_means.get(name, 0)
            client_means[name] = client_mean + (z_score - client_mean) / self.memory

    def _compute_client_weights(self, round_: Round) -> dict[str, float]:
        client_means = round_.memory.get("mean_weight_gradients", {})
        weight_gradients = [client_means.get(name, 0) for name in round_.clients]
        weights = apply_mirror_descent_step(self._compute_size_prior(round_), weight_gradients, self.tilt)
        smoothed_weights = ((1 - self.floor) * weight + self.floor / len(weights) for weight in weights)
        return dict(zip(round_.clients, smoothed_weights, strict=True))

    def _compute_size_prior(self, round_: Round) -> list[float]:
        """A prior is needed because a one-step lookahead cannot show that a large corpus overfits later.

        Clients report their own sizes, so each helper's is capped at the sum of the other helpers'.
        """
        clients = list(round_.clients.values())
        helper_pair_count = sum(client.pair_count for client in clients if not client.is_target)
        sizes = [
            client.pair_count
            if client.is_target
            else min(client.pair_count, helper_pair_count - client.pair_count or client.pair_count)
            for client in clients
        ]
        return enforce_target_share(clients, sizes, self.target_share)

    def _compute_aggregation_weights(self, round_: Round, names: Sequence[str]) -> list[float]:
        weights = self._compute_client_weights(round_)
        return normalize_weights([1 if self.draws else weights[name] for name in names])


# Nesterov momentum on the server compensates for much of the client drift in local training.
_LOCAL_STEP_DEFAULTS = {
    "rule": LocalSteps(optimizer=Muon(base_lr=8e-3, epsilon=3e-4)),
    "weighting": CheapMerit(every=1, passes=1, memory=20, tilt=1.5, draws=None),
    "optimizer": AVERAGING.model_copy(update={"lr": 0.7, "momentum": 0.9, "nesterov": True}),
}
_STATEFUL_STEP_DEFAULTS = {
    "rule": StatefulSteps(),
    "weighting": CheapMerit(every=2, passes=2, memory=30, tilt=1, draws=None),
    "optimizer": AVERAGING.model_copy(update={"momentum": 0.7, "nesterov": True}),
}


class MeritFed(Strategy):
    name: str = "meritfed"
    clients: ClientSelector = "all"
    rule: SerializeAsAny[Rule] = Gradient()
    weighting: CheapMerit = CheapMerit()
    optimizer: SerializeAsAny[Optimizer] = Muon()
    rounds: PositiveInt | None = None  # setting it enables local steps, as many as the budget covers

    @classmethod
    def get_default_components(cls, raw_settings: dict[str, Any]) -> dict[str, Any]:
        rule = raw_settings.get("rule")
        rule_name = rule.get("name") if isinstance(rule, dict) else getattr(rule, "name", rule)
        has_local_steps = raw_settings.get("rounds") or (
            isinstance(rule, dict) and rule.keys() & {"steps", "epochs"}
        )
        if rule_name == "gradient" or not (rule_name or has_local_steps):
            return super().get_default_components(raw_settings)
        return _STATEFUL_STEP_DEFAULTS if rule_name == "stateful-steps" else _LOCAL_STEP_DEFAULTS

    def plan(self) -> list[Stage]:
        return [self.create_stage("meritfed")]
