"""Reptile (Nichol et al. 2018) over the helper languages, then personalization."""

from fedmt.strategies.local_updates import LocalSteps
from fedmt.strategies.muon import Muon
from fedmt.strategies.optimizers import AVERAGING
from fedmt.strategies.stage import Personalized, Stage
from fedmt.strategies.weighting import DEFAULT_DRAWS, Fixed

# The paper's inner optimizer has no momentum.
REPTILE = Stage(
    name="reptile",
    clients="helpers",
    rule=LocalSteps(steps=8, optimizer=Muon(epsilon=3e-4, beta1=0, momentum=0)),
    weighting=Fixed(by="equal", draws=DEFAULT_DRAWS),
    optimizer=AVERAGING,
)


class Reptile(Personalized):
    name: str = "reptile"
    meta: Stage = REPTILE

    def plan_federated_stages(self) -> list[Stage]:
        return [self.meta]
