"""fedmt's weightings as ordinary Flower strategies, for any app with a PyTorch model."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from fedmt.core.seeds import derive_seed
from fedmt.errors import FedmtError
from fedmt.flower import ArrayRecord, ConfigRecord, FedAvg, Grid, Message, MetricRecord, Result
from fedmt.models.flat_parameters import FlatParameters
from fedmt.strategies.fedavg_optuna import Tuned
from fedmt.strategies.lookahead import LookaheadEvaluator
from fedmt.strategies.meritopt import Merit
from fedmt.strategies.optimizers import AVERAGING, Optimizer
from fedmt.strategies.round import ClientInfo, Round, normalize_weights
from fedmt.strategies.server_step import ServerStep
from fedmt.strategies.weighting import Weighting

ValidationLoss = Callable[[nn.Module], Tensor]


class _ModelObjective:
    def __init__(self, model: nn.Module, validation_loss: ValidationLoss) -> None:
        self.model, self._validation_loss = copy.deepcopy(model).eval(), validation_loss
        self.flat = FlatParameters(self.model)

    def load_state(self, state: dict[str, Tensor]) -> Tensor:
        self.model.load_state_dict(state)
        return self.flat.copy_values()

    def compute_loss(self, parameters: Tensor) -> float:
        self.flat.load_values(parameters)
        with torch.no_grad():
            return float(self._validation_loss(self.model))

    def compute_gradient(self, parameters: Tensor, contrast: float = 0) -> Tensor:
        if contrast:
            raise FedmtError("a custom validation loss has no inputs to mismatch: set contrast to 0")
        self.flat.load_values(parameters)
        return self.flat.compute_gradient(self._validation_loss(self.model))


class WeightedStrategy(FedAvg):
    """Flower's FedAvg with the weights chosen by `weighting`. Clients reply as they would to FedAvg.

    `validation_loss(model)` returns a differentiable scalar. Other keywords go to FedAvg.
    """

    def __init__(
        self,
        model: nn.Module,
        validation_loss: ValidationLoss,
        weighting: Weighting,
        optimizer: Optimizer = AVERAGING,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.weights: dict[int, float] = {}  # the latest round's, by node
        self._objective = _ModelObjective(model, validation_loss)
        self._weighting, self._optimizer, self._seed = weighting, optimizer, seed
        self._weighting_state: dict[str, Any] = {}
        self._optimizer_state: dict[str, Tensor] = {}
        self._round_count = 1

    def start(
        self, grid: Grid, initial_arrays: ArrayRecord, num_rounds: int = 3, *args: Any, **kwargs: Any
    ) -> Result:
        self._round_count = num_rounds
        return super().start(grid, initial_arrays, num_rounds, *args, **kwargs)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._global_arrays = arrays
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        sorted_replies = sorted(replies, key=lambda reply: reply.metadata.src_node_id)
        # FedAvg checks the replies, and averages the tensors that are not trained, such as buffers.
        averaged, metrics = super().aggregate_train(server_round, sorted_replies)
        if averaged is None:
            return None, metrics
        contents = {
            str(reply.metadata.src_node_id): reply.content for reply in sorted_replies if reply.has_content()
        }
        parameters = self._objective.load_state(self._global_arrays.to_torch_state_dict())
        updates, clients = [], {}
        for node, content in contents.items():
            (arrays,), (counts,) = content.array_records.values(), content.metric_records.values()
            updates.append(parameters - self._objective.load_state(arrays.to_torch_state_dict()))
            clients[node] = ClientInfo(int(counts[self.weighted_by_key]), batches_per_epoch=1)  # type: ignore[arg-type]
        self._objective.load_state(averaged.to_torch_state_dict())

        stage_fraction = min(1, (server_round - 1) / self._round_count)
        round_ = Round(
            server_round - 1,
            stage_fraction,
            clients,
            derive_seed(self._seed, server_round),
            0,
            self._weighting_state,
        )
        learning_rate = self._optimizer.compute_learning_rate(server_round, stage_fraction)
        step = ServerStep(
            updates, parameters, self._optimizer, self._optimizer_state, server_round, learning_rate
        )
        weights = normalize_weights(
            self._weighting.weigh(round_, LookaheadEvaluator(list(clients), step, self._objective))
        )
        step.apply_step(weights)
        self.weights = dict(zip(map(int, clients), weights, strict=True))
        self._objective.flat.load_values(parameters)
        return ArrayRecord(self._objective.model.state_dict()), metrics


class MeritStrategy(WeightedStrategy):
    """Weights by mirror descent on the validation loss, as in MeritFed and MeritOpt."""

    def __init__(
        self,
        model: nn.Module,
        validation_loss: ValidationLoss,
        weighting: Merit | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, validation_loss, weighting or Merit(), **options)


class OptunaStrategy(WeightedStrategy):
    """Weights tuned by Optuna, by default in every fifth round of the second half."""

    def __init__(
        self,
        model: nn.Module,
        validation_loss: ValidationLoss,
        weighting: Tuned | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, validation_loss, weighting or Tuned(), **options)
