"""A strategy is a list of stages. A stage is a sequence of rounds with the same settings."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, SerializeAsAny

from fedmt.config.base import Settings
from fedmt.config.loader import convert_validation_errors
from fedmt.config.models import ModelSettings
from fedmt.config.schema import Config
from fedmt.errors import FedmtError, format_suggestion
from fedmt.strategies.component import Component
from fedmt.strategies.local_updates import Gradient, Rule
from fedmt.strategies.muon import Muon
from fedmt.strategies.optimizers import Optimizer
from fedmt.strategies.weighting import DEFAULT_DRAWS, Fixed, Weighting

ClientSelector = Literal["all", "helpers", "target"] | Annotated[list[str], Field(min_length=1)]


class AdaptiveBatch(Settings):
    """MeritOpt, section 5: `total` sentences divided by corpus size, clamped to [`least`, `most`]."""

    total: PositiveInt = 512
    least: PositiveInt = 32
    most: PositiveInt = 128

    def compute_sentence_count(self, pair_count: int, total_pair_count: int) -> int:
        return min(self.most, max(self.least, round(self.total * pair_count / total_pair_count)))


class Stage(Component):
    """By default, ordinary training on the pooled corpora."""

    name: str = "training"
    clients: ClientSelector = "all"
    share: PositiveFloat = 1  # of the budget, relative to the other stages' shares
    rounds: PositiveInt | None = None  # an upper limit: the stage ends earlier if its budget is spent
    epochs: PositiveFloat | None = None  # also an upper limit
    rule: SerializeAsAny[Rule] = Gradient()
    weighting: SerializeAsAny[Weighting] = Fixed(by="batches", draws=DEFAULT_DRAWS)
    optimizer: SerializeAsAny[Optimizer] = Muon()
    adaptive_batch: AdaptiveBatch | None = None
    freeze_inner: bool = False

    def adapt_to_model(self, model: ModelSettings) -> Self:
        components = {
            "rule": self.rule.adapt_to_model(model),
            "optimizer": self.optimizer.adapt_to_model(model),
        }
        return self.model_copy(update=components)

    def resolve_client_names(self, is_target: Mapping[str, bool]) -> list[str]:
        if isinstance(self.clients, list):
            for name in self.clients:
                if name not in is_target:
                    suggestion = format_suggestion(name, is_target)
                    raise FedmtError(f"unknown client '{name}' in stage '{self.name}': {suggestion}")
            return sorted(set(self.clients))
        accepted_flags = {"all": (True, False), "helpers": (False,), "target": (True,)}[self.clients]
        return sorted(name for name, flag in is_target.items() if flag in accepted_flags)


# The default last stage of the strategies that personalize.
PERSONALIZATION = Stage(name="personalization", clients="target", share=0.3, optimizer=Muon(base_lr=4e-3))


class Strategy(Component):
    entry_group: ClassVar = "fedmt.strategies"
    built_in: ClassVar = {
        "meritfed": "meritfed:MeritFed",
        "meritopt": "meritopt:MeritOpt",
        "fedavg": "fedavg:FedAvg",
        "fedavg-optuna": "fedavg_optuna:FedAvgOptuna",
        "reptile": "reptile:Reptile",
        "perfedavg": "perfedavg:PerFedAvg",
        "fedmeta": "fedmeta:FedMeta",
        "target-only": "baselines:TargetOnly",
        "pooled": "baselines:Pooled",
        "helpers-only": "baselines:HelpersOnly",
        "pooled-then-target": "baselines:PooledThenTarget",
        "helpers-then-target": "baselines:HelpersThenTarget",
        "stages": "stage:Stages",
    }

    shots: PositiveInt | None = None  # k-shot: each target client trains on only this many pairs

    @abstractmethod
    def plan(self) -> list[Stage]: ...

    def create_stage(self, name: str, **settings: Any) -> Stage:
        """Create a stage with this strategy's value of every setting that both classes define."""
        common_keys = (Stage.model_fields.keys() & type(self).model_fields.keys()) - {"name"}
        return Stage(name=name, **{key: getattr(self, key) for key in common_keys} | settings)


class Stages(Strategy):
    """A user-defined list of stages."""

    name: str = "stages"
    stages: Annotated[list[Stage], Field(min_length=1)]

    def plan(self) -> list[Stage]:
        return self.stages


class Personalized(Strategy):
    """A strategy whose last stage trains only on the target, unless `personalize` is false."""

    personalize: bool = True
    personalization: Stage = PERSONALIZATION

    @abstractmethod
    def plan_federated_stages(self) -> list[Stage]:
        """The stages before personalization. Their shares sum to 1."""

    def plan(self) -> list[Stage]:
        return self.plan_federated_stages() + ([self.personalization] if self.personalize else [])


def load_strategy(config: Config, allow_code: bool = False) -> Strategy:
    with convert_validation_errors("strategy"):
        return Strategy.model_validate(config.strategy, context={"allow_code": allow_code})


def plan_stages(strategy: Strategy, config: Config) -> list[Stage]:
    """Target-only stages are skipped if no client has the target language."""
    is_target = {name: name in config.target_clients for name in config.clients}
    planned_stages = strategy.plan()
    stages = [stage for stage in planned_stages if stage.clients != "target" or config.target_clients]
    for stage in stages or planned_stages:
        if not stage.resolve_client_names(is_target):
            required_client = (
                "helper client"
                if config.target_clients
                else f"client in the target language '{config.target}'"
            )
            raise FedmtError(
                f"the strategy '{strategy.name}' needs a {required_client}, but clients has none"
            )
        if (draws := getattr(stage.weighting, "draws", None)) and (
            stage.rule.keeps_state or config.transfer in ("int4", "int3", "int2")
        ):
            setting = (
                f"the rule '{stage.rule.name}'" if stage.rule.keeps_state else f"transfer: {config.transfer}"
            )
            raise FedmtError(
                f"{setting} needs each client once in every round, but the stage '{stage.name}' samples "
                f"{draws} of them: use local steps, or set its weighting.draws to null"
            )
    return [stage.adapt_to_model(config.model) for stage in stages]
