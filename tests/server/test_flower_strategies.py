"""fedmt's weightings in an ordinary Flower app that is unrelated to translation."""

import pytest
import torch

from fedmt.flower import ArrayRecord, ClientApp, Context, FedAvg, Message, MetricRecord, RecordDict
from fedmt.flower.patches import set_message_id, set_task_identity
from fedmt.server.flower_strategies import MeritStrategy, OptunaStrategy, WeightedStrategy
from fedmt.strategies.fedavg_optuna import Tuned
from fedmt.strategies.meritopt import Merit
from fedmt.strategies.weighting import Fixed

INPUTS = torch.randn(40, 2, generator=torch.Generator().manual_seed(0))
SLOPES, SIZES = torch.tensor([[1.0, 2.0], [-3.0, 0.0], [0.0, -4.0]]), [10, 30, 60]
app = ClientApp()


def create_model():
    model = torch.nn.Linear(2, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    model.register_buffer("untrained", torch.zeros(1))
    return model


def compute_loss(model, client=0):
    return (model(INPUTS)[:, 0] - INPUTS @ SLOPES[client]).square().mean()


@app.train()
def train_model(message, context):
    client, model = int(context.node_config["client"]), create_model()
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    for _ in range(3):
        model.weight.data -= 0.1 * torch.autograd.grad(compute_loss(model, client), model.weight)[0]
    model.untrained += client
    metrics = MetricRecord({"num-examples": SIZES[client]})
    return Message(
        RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics}), reply_to=message
    )


class SequentialGrid:
    """The three methods of a Grid that Flower's strategies call."""

    def get_node_ids(self):
        return [100, 101, 102]

    def push_messages(self, messages):
        self.replies = {}
        for message in messages:
            node_id = message.metadata.dst_node_id
            set_message_id(message, str(node_id))
            context = Context(1, node_id, {"client": node_id - 100}, RecordDict(), {})
            self.replies[str(node_id)] = app(message, context)
        return list(self.replies)

    def pull_messages(self, message_ids):
        return [self.replies[message_id] for message_id in message_ids]


def run_federation(strategy, round_count):
    set_task_identity()
    return strategy.start(
        SequentialGrid(), ArrayRecord(create_model().state_dict()), round_count
    ).arrays.to_torch_state_dict()


def test_weights_by_size_equal_flower_fedavg():
    weighted = run_federation(
        WeightedStrategy(create_model(), compute_loss, Fixed(by="size"), fraction_evaluate=0), 4
    )
    torch.testing.assert_close(weighted, run_federation(FedAvg(fraction_evaluate=0), 4))
    assert weighted["untrained"].item() == pytest.approx(4 * 1.5)


@pytest.mark.parametrize(
    ("strategy_class", "weighting"), [(MeritStrategy, Merit()), (OptunaStrategy, Tuned(start=0.2, every=2))]
)
def test_the_client_that_matches_the_validation_data_gets_the_highest_weight(strategy_class, weighting):
    strategy = strategy_class(create_model(), compute_loss, weighting, fraction_evaluate=0)
    final_state = run_federation(strategy, 12)
    assert strategy.weights[min(strategy.weights)] > 0.9
    assert final_state["weight"][0].tolist() == pytest.approx(SLOPES[0].tolist(), abs=0.3)
