from fedmt.strategies.fedavg import FedAvg
from fedmt.strategies.stage import PERSONALIZATION, Strategy
from fedmt.strategies.weighting import Weighting


class BestAlone(Weighting):
    """Give all the weight to the update with the lowest validation loss when applied alone."""

    def cost(self, round_):
        return len(round_.clients) * round_.loss_cost

    def weigh(self, round_, trial):
        indices = range(len(trial.updates))
        one_hot_weights = [[float(index == selected) for index in indices] for selected in indices]
        return min(one_hot_weights, key=trial.loss)


class WinnerTakesAll(Strategy):
    rounds: int = 50

    def plan(self):
        return [*FedAvg(rounds=self.rounds, weighting=BestAlone()).plan(), PERSONALIZATION]
