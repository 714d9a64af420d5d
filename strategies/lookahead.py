"""The validation loss after a tentative server step, as a function of the aggregation weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from fedmt.compute.flat_tensors import upcast_to_float32
from fedmt.strategies.server_step import ServerStep

if TYPE_CHECKING:
    from torch import Tensor

_GRADIENT_EMA = "validation_gradient_ema"  # a key of the optimizer state, so that it is checkpointed


class ValidationObjective(Protocol):
    """The loss on the target's validation set."""

    def compute_loss(self, parameters: Tensor) -> float:
        """On the same sentences throughout a round."""

    def compute_gradient(self, parameters: Tensor, contrast: float = 0) -> Tensor:
        """On the next batch, minus `contrast` times that of its outputs after mismatched inputs."""


@dataclass(frozen=True)
class LookaheadEvaluator:
    """The `trial` that a weighting receives."""

    client_names: Sequence[str]  # of each update; a client that was sampled twice appears twice
    server_step: ServerStep
    objective: ValidationObjective
    ema_parameters: Tensor | None = None
    step_counts: Sequence[int] = ()  # of each update, where the weights have set them

    @property
    def updates(self) -> Sequence[Tensor]:
        return self.server_step.updates

    def loss(self, weights: Sequence[float]) -> float:
        return self.objective.compute_loss(self.server_step.compute_lookahead(weights).parameters)

    def gradient(self, weights: Sequence[float]) -> list[float]:
        """Of `loss` by the weights. It costs one backward pass, whatever the number of clients."""
        return self.server_step.project_updates(
            self._differentiate_loss(self.server_step, weights, contrast=0)
        )

    def update_validation_gradient_ema(
        self, weights: Sequence[float], contrast: float, smoothing: float
    ) -> None:
        """Update the EMA of the loss's gradient by the aggregated update. It scores later updates."""
        step = self.server_step
        # The parameters oscillate around their EMA, and the target's update always corrects that best.
        # Measured from the parameters, the target would keep a high weight long after it has converged.
        if self.ema_parameters is not None:
            step = replace(step, parameters=self.ema_parameters)
        get_chunk = self._differentiate_loss(step, weights, contrast)
        if _GRADIENT_EMA not in step.optimizer_state:
            shape = step.parameters.shape
            step.optimizer_state[_GRADIENT_EMA] = step.parameters.new_zeros(shape, dtype=step.lookahead_dtype)

        def update_chunk(index: int) -> None:
            ema = step.optimizer_state[_GRADIENT_EMA][step.chunks[index].span]
            ema.lerp_(get_chunk(index).to(ema), smoothing)

        step.map_chunks(update_chunk)

    def estimate_weight_gradients(self) -> list[float]:
        """Like `gradient`, from the EMA and with no backward pass. Empty until the EMA exists."""
        step = self.server_step
        if (ema := step.optimizer_state.get(_GRADIENT_EMA)) is None:
            return []
        gradients = step.project_updates(lambda index: upcast_to_float32(ema[step.chunks[index].span]))
        # Per step, since otherwise a high weight would cause a high score.
        step_counts = self.step_counts or [1] * len(gradients)
        return [gradient / count for gradient, count in zip(gradients, step_counts, strict=True)]

    def _differentiate_loss(
        self, step: ServerStep, weights: Sequence[float], contrast: float
    ) -> Callable[[int], Tensor]:
        """By chunk index, the gradient of the loss by the aggregated update."""
        lookahead = step.compute_lookahead(weights)
        return partial(
            step.compute_chunk_vjp, lookahead, self.objective.compute_gradient(lookahead.parameters, contrast)
        )
