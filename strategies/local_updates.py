"""Local update rules: how a client computes an update from the server's parameters."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, SerializeAsAny, model_validator

from fedmt.compute.flat_tensors import MatrixStack, clip_norm, upcast_to_float32
from fedmt.config.models import ModelSettings
from fedmt.strategies.component import Component
from fedmt.strategies.muon import Muon
from fedmt.strategies.optimizers import Optimizer

if TYPE_CHECKING:
    from torch import Tensor

# Used when `clip` is None. The gradient of a mean per-token loss has an L2 norm near 1, far below this.
DEFAULT_MAX_GRADIENT_NORM = 1000.0


@dataclass(frozen=True)
class LocalTrainingContext:
    """The inputs of one client's local training in one round."""

    # Takes the parameters and a batch index within the round. The same index selects the same batch.
    compute_gradient: Callable[[Tensor, int], Tensor]
    step_count: int = 1
    previous_step_count: int = 0  # this client's, in this stage
    stage_fraction: float = 0
    matrix_stacks: Sequence[MatrixStack] = ()
    optimizer_state: dict[str, Tensor] = field(
        default_factory=dict
    )  # kept between rounds, if the rule says so


class Rule(Component):
    entry_group: ClassVar = "fedmt.rules"
    built_in: ClassVar = {
        "gradient": "local_updates:Gradient",
        "steps": "local_updates:LocalSteps",
        "stateful-steps": "local_updates:StatefulSteps",
        "meta-steps": "perfedavg:MetaSteps",
    }

    returns_parameter_delta: ClassVar[bool] = False  # otherwise the update is a gradient
    needs_full_precision: ClassVar[bool] = False
    keeps_state: ClassVar[bool] = False
    # Whether the weights are fixed before a round, and divide its steps among the clients.
    is_proportional: ClassVar[bool] = False

    clip: PositiveFloat | None = 1.0  # the clipping norm of each gradient

    @property
    def batches_per_step(self) -> int:
        return 1

    def adapt_to_model(self, model: ModelSettings) -> Self:
        return self

    @abstractmethod
    def get_step_count(self, batches_per_epoch: int) -> int | None:
        """Local steps per round, or None to derive them from the stage's budget."""

    @abstractmethod
    def compute_max_update_norm(self, parameter_count: int, step_count: int) -> float:
        """The maximum L2 norm of an update. Clients clip to it, so the server rejects a larger one."""

    @abstractmethod
    def compute_unclipped_update(self, parameters: Tensor, context: LocalTrainingContext) -> Tensor: ...

    def compute_update(self, parameters: Tensor, context: LocalTrainingContext) -> Tensor:
        """The clipped update, which the server treats as a gradient. `parameters` is not modified."""
        update = self.compute_unclipped_update(parameters, context)
        return clip_norm(update, self.compute_max_update_norm(len(parameters), context.step_count))


class Gradient(Rule):
    name: str = "gradient"
    accumulate: PositiveInt = 1  # batches averaged into one gradient

    def get_step_count(self, batches_per_epoch: int) -> int:
        return self.accumulate

    def compute_max_update_norm(self, parameter_count: int, step_count: int) -> float:
        return self.clip or DEFAULT_MAX_GRADIENT_NORM

    def compute_unclipped_update(self, parameters: Tensor, context: LocalTrainingContext) -> Tensor:
        mean_gradient = context.compute_gradient(parameters, 0)
        for index in range(1, context.step_count):
            mean_gradient = (
                upcast_to_float32(mean_gradient)
                .mul_(index / (index + 1))
                .add_(context.compute_gradient(parameters, index), alpha=1 / (index + 1))
            )
        return mean_gradient


class LocalSteps(Rule):
    """The parameter delta after several steps of an optimizer whose state is reset each round."""

    returns_parameter_delta: ClassVar = True

    name: str = "steps"
    steps: PositiveInt | None = None
    epochs: PositiveFloat | None = None
    # With reset state, Adam takes full-size steps on the embeddings of unused tokens. `epsilon` damps them.
    optimizer: SerializeAsAny[Optimizer] = Muon(base_lr=0.016, epsilon=3e-4)
    proximal: NonNegativeFloat = 0  # FedProx's μ

    @model_validator(mode="after")
    def _reject_steps_with_epochs(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError(f"set either steps or epochs, not both (got {self.steps} and {self.epochs:g})")
        return self

    def adapt_to_model(self, model: ModelSettings) -> Self:
        return self.model_copy(update={"optimizer": self.optimizer.adapt_to_model(model)})

    def get_step_count(self, batches_per_epoch: int) -> int | None:
        return math.ceil(self.epochs * batches_per_epoch) if self.epochs else self.steps

    def compute_max_update_norm(self, parameter_count: int, step_count: int) -> float:
        max_gradient_norm = self.clip or DEFAULT_MAX_GRADIENT_NORM
        return 2 * step_count * self.optimizer.estimate_max_step_norm(parameter_count, max_gradient_norm)

    def compute_direction(
        self, local_parameters: Tensor, context: LocalTrainingContext, first_batch: int
    ) -> Tensor:
        return context.compute_gradient(local_parameters, first_batch)

    def compute_unclipped_update(self, parameters: Tensor, context: LocalTrainingContext) -> Tensor:
        local_parameters = parameters.clone() if parameters.element_size() >= 4 else parameters.float()
        optimizer_state = context.optimizer_state if self.keeps_state else {}
        for step_number in range(1, context.step_count + 1):
            direction = self.compute_direction(
                local_parameters, context, (step_number - 1) * self.batches_per_step
            )
            if self.proximal:
                direction.add_(local_parameters - parameters, alpha=self.proximal)
            learning_rate = self.optimizer.compute_learning_rate(
                context.previous_step_count + step_number, context.stage_fraction
            )
            clip_norm(direction, self.clip or DEFAULT_MAX_GRADIENT_NORM)
            self.optimizer.apply_step(
                local_parameters,
                direction,
                optimizer_state,
                step_number + context.previous_step_count * self.keeps_state,
                learning_rate,
                context.matrix_stacks,
            )
            del direction  # it can take 10% of the machine's memory
        del optimizer_state
        return local_parameters.neg_().add_(parameters)


class StatefulSteps(LocalSteps):
    """Each client keeps its optimizer's state between rounds, and takes steps in proportion to its weight."""

    keeps_state: ClassVar = True
    is_proportional: ClassVar = True

    name: str = "stateful-steps"
    # Without `epsilon`, each client would push away the tokens that only other clients use, at full speed.
    optimizer: SerializeAsAny[Optimizer] = Muon(base_lr=0.01, epsilon=3e-4)
