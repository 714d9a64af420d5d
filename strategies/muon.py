"""Muon (Jordan et al. 2024): each matrix is updated with its orthogonalized momentum."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeFloat, PositiveFloat

from fedmt.compute.flat_tensors import MatrixStack
from fedmt.config.base import Fraction
from fedmt.config.models import ModelSettings
from fedmt.strategies.optimizers import Adam, DecaySchedule, Optimizer, ParameterChunk

if TYPE_CHECKING:
    from torch import Tensor

    from fedmt.strategies.optimizers import OptimizerState

# The first three polynomials of Polar Express (Amsel et al. 2025), with a margin for bfloat16 rounding.
_QUINTIC_COEFFICIENTS = [
    (a / 1.03, b / 1.03**3, c / 1.03**5)
    for a, b, c in ((8.287, -23.596, 17.300), (4.107, -2.948, 0.545), (3.949, -2.909, 0.552))
]
_LR_RATIO_TO_ADAM = 4  # Muon is stable at this multiple of Adam's learning rate
_ADAM_STEP_RMS = 0.2  # the typical root mean square of Adam's step, divided by the learning rate


class Muon(Adam):
    """Applies to the inner layers' weight matrices. All other parameters use Adam."""

    name: str = "muon"
    base_lr: PositiveFloat = _LR_RATIO_TO_ADAM * Adam().base_lr
    schedule: DecaySchedule = "linear"
    weight_decay: NonNegativeFloat = 0.1
    momentum: Fraction = 0.95

    def adapt_to_model(self, model: ModelSettings) -> Optimizer:
        return Adam.adapt_to_model(self.select_for_model(model), model)

    def select_for_model(self, model: ModelSettings) -> Adam:
        """Muon was tuned only on the default model. Models pretrained with Adam fine-tune best with it."""
        if model.supports_muon:
            return self
        common_settings = self.model_dump(exclude={"name", "momentum"})
        return Adam.model_validate(common_settings | {"base_lr": self.base_lr / _LR_RATIO_TO_ADAM})

    def split_parameters(
        self, parameters: Tensor, state: OptimizerState, matrix_stacks: Sequence[MatrixStack]
    ) -> Iterator[ParameterChunk]:
        start = 0
        for stack in (*matrix_stacks, None):
            preceding_span = slice(start, stack.start if stack else len(parameters))
            yield from self.split_span(preceding_span, parameters, state)
            for substack in stack.split_stack(parameters) if stack else ():
                yield ParameterChunk(
                    substack.span,
                    {"first_moment": state["first_moment"][substack.span]},
                    OrthogonalizedStep(self, substack),
                )
                start = substack.span.stop


def resolve_optimizers(settings: Any, model: ModelSettings, key: str = "") -> Any:
    """A strategy's serialized settings, with each Muon replaced by the optimizer that runs on `model`."""
    if key == "optimizer" and settings == "muon" and not model.supports_muon:
        settings = {"name": "muon"}
    if isinstance(settings, list):
        return [resolve_optimizers(item, model) for item in settings]
    if not isinstance(settings, dict):
        return settings
    if key == "optimizer" and settings.get("name") == "muon" and not model.supports_muon:
        return Muon.model_validate(settings).select_for_model(model).model_dump(mode="json")
    return {name: resolve_optimizers(value, model, name) for name, value in settings.items()}


@dataclass(frozen=True)
class OrthogonalizedStep:
    settings: Muon
    stack: MatrixStack

    def step_chunk(
        self,
        parameters: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> None:
        state["first_moment"].lerp_(gradient, 1 - self.settings.momentum)
        momentum = self._compute_nesterov_momentum(gradient, state)
        direction = self._orthogonalize_matrices(momentum).to(parameters.dtype)
        parameters.mul_(1 - learning_rate * self.settings.weight_decay)
        parameters.sub_(direction, alpha=self._compute_step_scale(learning_rate))

    def compute_vjp(
        self,
        cotangent: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> Tensor:
        import torch

        momentum = self._compute_nesterov_momentum(gradient, state).requires_grad_()
        with torch.enable_grad():
            (vjp,) = torch.autograd.grad(
                self._orthogonalize_matrices(momentum), momentum, cotangent.to(self.stack.precision)
            )
        return vjp.mul_(-self._compute_step_scale(learning_rate) * (1 - self.settings.momentum**2))

    def _compute_nesterov_momentum(self, gradient: Tensor, state: OptimizerState) -> Tensor:
        return gradient.lerp(state["first_moment"], self.settings.momentum)

    def _compute_step_scale(self, learning_rate: float) -> float:
        return learning_rate * _ADAM_STEP_RMS * math.sqrt(max(self.stack.shape))

    def _orthogonalize_matrices(self, flat_values: Tensor) -> Tensor:
        stack = flat_values.view(-1, *self.stack.shape)
        stack = (stack / (stack.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(self.stack.precision)
        is_tall = stack.shape[1] > stack.shape[2]
        for a, b, c in _QUINTIC_COEFFICIENTS:
            gram_matrix = stack.mT @ stack if is_tall else stack @ stack.mT
            factor = gram_matrix.baddbmm(gram_matrix, gram_matrix, beta=b, alpha=c)
            stack = stack.baddbmm(*((stack, factor) if is_tall else (factor, stack)), beta=a)
        orthogonalized: Tensor = stack.flatten()
        return orthogonalized
