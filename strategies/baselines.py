"""The five baselines of the MeritOpt paper (Moskvoretskii et al. 2024, section 4.2)."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt, SerializeAsAny

from fedmt.config.base import Fraction
from fedmt.strategies.local_updates import Gradient
from fedmt.strategies.muon import Muon
from fedmt.strategies.optimizers import Optimizer
from fedmt.strategies.stage import PERSONALIZATION, ClientSelector, Personalized, Stage, Strategy
from fedmt.strategies.weighting import DEFAULT_DRAWS, Fixed


class Pooled(Strategy):
    """Training on the union of the corpora: each batch's client is sampled in proportion to its size."""

    name: str = "pooled"
    clients: ClientSelector = "all"
    by: Literal["batches", "size"] = "batches"
    temperature: PositiveFloat = 1
    target_share: Fraction = 0
    draws: PositiveInt = DEFAULT_DRAWS
    epochs: PositiveFloat | None = None
    rule: Gradient = Gradient()
    optimizer: SerializeAsAny[Optimizer] = Muon()

    def create_pooled_stage(self) -> Stage:
        sampling_settings = self.model_dump(include={"by", "temperature", "target_share", "draws"})
        return self.create_stage("training", weighting=Fixed(**sampling_settings))

    def plan(self) -> list[Stage]:
        return [self.create_pooled_stage()]


class TargetOnly(Pooled):
    name: str = "target-only"
    clients: ClientSelector = "target"


class HelpersOnly(Pooled):
    name: str = "helpers-only"
    clients: ClientSelector = "helpers"


class PooledThenTarget(Personalized, Pooled):
    """Tuned like `meritfed`. `target_share` applies throughout, so a short personalization suffices."""

    name: str = "pooled-then-target"
    by: Literal["batches", "size"] = "size"
    target_share: Fraction = 0.15
    personalization: Stage = PERSONALIZATION.model_copy(update={"share": 0.03})

    def plan_federated_stages(self) -> list[Stage]:
        return [self.create_pooled_stage()]


class HelpersThenTarget(PooledThenTarget):
    name: str = "helpers-then-target"
    clients: ClientSelector = "helpers"
    personalization: Stage = PERSONALIZATION
