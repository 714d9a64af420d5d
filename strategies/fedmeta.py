"""The Kirundi paper's complete method (Sang et al., section 2): tuned FedAvg, Reptile, personalization."""

from fedmt.strategies.fedavg_optuna import FedAvgOptuna
from fedmt.strategies.reptile import REPTILE
from fedmt.strategies.stage import Personalized, Stage


class FedMeta(Personalized):
    name: str = "fedmeta"
    fedavg: Stage = FedAvgOptuna().create_stage("fedavg", clients="helpers", share=0.9)
    reptile: Stage = REPTILE.model_copy(update={"share": 0.1, "rounds": 10})

    def plan_federated_stages(self) -> list[Stage]:
        return [self.fedavg, self.reptile]
