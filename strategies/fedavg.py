"""FedAvg (McMahan et al. 2017), with FedProx and server optimizers as settings."""

from pydantic import PositiveInt, SerializeAsAny

from fedmt.strategies.local_updates import LocalSteps
from fedmt.strategies.optimizers import AVERAGING, Optimizer
from fedmt.strategies.stage import ClientSelector, Stage, Strategy
from fedmt.strategies.weighting import Fixed, Weighting


class FedAvg(Strategy):
    name: str = "fedavg"
    clients: ClientSelector = "all"
    rounds: PositiveInt | None = None
    rule: LocalSteps = LocalSteps()
    weighting: SerializeAsAny[Weighting] = Fixed()
    optimizer: SerializeAsAny[Optimizer] = AVERAGING

    def plan(self) -> list[Stage]:
        return [self.create_stage("fedavg")]
