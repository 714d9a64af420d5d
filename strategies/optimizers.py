"""Optimizers on flat buffers, each with the VJP of its step, which the weight gradient needs."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Protocol

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from fedmt.compute.flat_tensors import MatrixStack, split_into_chunks, upcast_to_float32
from fedmt.config.base import Fraction
from fedmt.config.models import ModelSettings
from fedmt.strategies.component import Component

if TYPE_CHECKING:
    from torch import Tensor

    OptimizerState = dict[str, Tensor]


DecaySchedule = Literal["cosine", "linear", "constant"]


class ChunkOptimizer(Protocol):
    def step_chunk(
        self,
        parameters: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> None: ...

    def compute_vjp(
        self,
        cotangent: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> Tensor: ...


class ParameterChunk(NamedTuple):
    """A span of the parameters that can be updated independently of the others."""

    span: slice
    state: OptimizerState  # views of the full state's tensors
    chunk_optimizer: ChunkOptimizer


class Optimizer(Component):
    entry_group: ClassVar = "fedmt.optimizers"
    built_in: ClassVar = {
        "adam": "optimizers:Adam",
        "muon": "muon:Muon",
        "sgd": "optimizers:Sgd",
        "rmsprop": "optimizers:RmsProp",
        "adagrad-norm": "optimizers:AdaGradNorm",
    }

    lr: PositiveFloat | None = None  # defaults to `base_lr` times the model's `lr_scale`
    base_lr: PositiveFloat = 1
    schedule: DecaySchedule = "cosine"
    final: Fraction = 0.02  # the learning rate at the end of the decay, as a fraction of `lr`
    warmup: NonNegativeInt = 200  # in steps, and at most 10% of the stage
    weight_decay: NonNegativeFloat = 0  # decoupled from the gradient

    @property
    def peak_lr(self) -> float:
        return self.lr or self.base_lr

    @property
    def state_keys(self) -> tuple[str, ...]:
        return ()

    def adapt_to_model(self, model: ModelSettings) -> Optimizer:
        return self.model_copy(update={"lr": self.lr or self.base_lr * model.lr_scale})

    def compute_learning_rate(self, step_number: int, stage_fraction: float) -> float:
        """`step_number` starts at 1, and `stage_fraction` is between 0 and 1."""
        warmup_lr = self.peak_lr * min(1, max(step_number / max(self.warmup, 1), 10 * stage_fraction))
        decay_factors = {
            "cosine": (1 + math.cos(math.pi * stage_fraction)) / 2,
            "linear": 1 - stage_fraction,
            "constant": 1,
        }
        return warmup_lr * (self.final + (1 - self.final) * decay_factors[self.schedule])

    def split_parameters(
        self, parameters: Tensor, state: OptimizerState, matrix_stacks: Sequence[MatrixStack]
    ) -> Iterator[ParameterChunk]:
        return self.split_span(slice(None), parameters, state)

    def split_span(
        self, outer_span: slice, parameters: Tensor, state: OptimizerState
    ) -> Iterator[ParameterChunk]:
        for key in self.state_keys:
            if key not in state:
                state[key] = parameters.new_zeros(parameters.shape)
        for span in split_into_chunks(parameters, outer_span):
            yield ParameterChunk(span, {key: state[key][span] for key in self.state_keys}, self)

    def apply_step(
        self,
        parameters: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
        matrix_stacks: Sequence[MatrixStack] = (),
    ) -> None:
        """Update `parameters` and `state` in place."""
        for span, chunk_state, chunk_optimizer in self.split_parameters(parameters, state, matrix_stacks):
            chunk_optimizer.step_chunk(
                parameters[span], upcast_to_float32(gradient[span]), chunk_state, step_number, learning_rate
            )

    def step_chunk(
        self,
        parameters: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> None:
        if self.weight_decay:
            parameters.mul_(1 - learning_rate * self.weight_decay)
        self.apply_gradient(parameters, gradient, state, step_number, learning_rate)

    @abstractmethod
    def apply_gradient(
        self,
        parameters: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> None: ...

    @abstractmethod
    def compute_vjp(
        self,
        cotangent: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> Tensor:
        """The derivative of `cotangent · new parameters` by `gradient`, given `state` after the step."""

    @abstractmethod
    def estimate_max_step_norm(self, parameter_count: int, gradient_norm: float) -> float:
        """An approximate upper bound on the L2 norm of one step."""


class Sgd(Optimizer):
    name: str = "sgd"
    base_lr: PositiveFloat = 0.5
    momentum: Fraction = 0
    nesterov: bool = False

    @property
    def state_keys(self) -> tuple[str, ...]:
        return ("momentum_buffer",) if self.momentum else ()

    def apply_gradient(
        self,
        parameters: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> None:
        if self.momentum:
            momentum_buffer = state["momentum_buffer"].mul_(self.momentum).add_(gradient)
            gradient = (
                gradient.add(momentum_buffer, alpha=self.momentum) if self.nesterov else momentum_buffer
            )
        parameters.sub_(gradient, alpha=learning_rate)

    def compute_vjp(
        self,
        cotangent: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> Tensor:
        return cotangent * (-learning_rate * (1 + self.momentum * self.nesterov))

    def estimate_max_step_norm(self, parameter_count: int, gradient_norm: float) -> float:
        return self.peak_lr * gradient_norm / (1 - self.momentum)


class Adam(Optimizer):
    name: str = "adam"
    base_lr: PositiveFloat = 3e-3
    beta1: Fraction = 0.9
    beta2: Fraction = 0.98
    epsilon: PositiveFloat = 1e-8

    @property
    def state_keys(self) -> tuple[str, ...]:
        return "first_moment", "second_moment"

    def get_bias_correction_step(self, step_number: int) -> int:
        """The step number in the bias correction of the zero-initialized moments."""
        return step_number

    def apply_gradient(
        self,
        parameters: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> None:
        import torch
        from torch.optim.adam import adam

        # Minus 1, because `adam` increments it.
        step_tensor = torch.tensor(self.get_bias_correction_step(step_number) - 1.0, device=parameters.device)
        # The functional API, because the optimizer classes import PyTorch's compiler, which takes 1 s.
        adam(
            [parameters],
            [gradient],
            [state["first_moment"]],
            [state["second_moment"]],
            [],
            [step_tensor],
            fused=True,
            decoupled_weight_decay=True,
            lr=learning_rate,
            beta1=self.beta1,
            beta2=self.beta2,
            eps=self.epsilon,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )

    def compute_vjp(
        self,
        cotangent: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> Tensor:
        correction_step = self.get_bias_correction_step(step_number)
        first_correction = 1 - self.beta1**correction_step
        second_correction = math.sqrt(1 - self.beta2**correction_step)
        root_second_moment = state["second_moment"].sqrt()
        denominator = root_second_moment + self.epsilon * second_correction
        # The second moment is 0 only where every gradient was 0, and there this term is 0 too.
        second_moment_term = (
            (gradient / root_second_moment.clamp_min_(1e-30)).mul_(state["first_moment"]).div_(denominator)
        )
        jacobian_diagonal = second_moment_term.mul_(self.beta2 - 1).add_(1 - self.beta1).div_(denominator)
        return jacobian_diagonal.mul_(cotangent).mul_(-learning_rate * second_correction / first_correction)

    def estimate_max_step_norm(self, parameter_count: int, gradient_norm: float) -> float:
        return self.peak_lr * math.sqrt(parameter_count)


class RmsProp(Adam):
    """Adam without momentum or bias correction."""

    name: str = "rmsprop"
    base_lr: PositiveFloat = 1e-3
    beta1: Fraction = 0

    def get_bias_correction_step(self, step_number: int) -> int:
        return 10**9

    def estimate_max_step_norm(self, parameter_count: int, gradient_norm: float) -> float:
        return super().estimate_max_step_norm(parameter_count, gradient_norm) / math.sqrt(1 - self.beta2)


class AdaGradNorm(Optimizer):
    name: str = "adagrad-norm"
    base_lr: PositiveFloat = 5
    start: PositiveFloat = 1  # the paper's b₀

    def split_parameters(
        self, parameters: Tensor, state: OptimizerState, matrix_stacks: Sequence[MatrixStack]
    ) -> Iterator[ParameterChunk]:
        """A single chunk, because the step depends on the L2 norm of the whole gradient."""
        squared_norm_sum = state.setdefault("squared_norm_sum", parameters.new_tensor([self.start**2]))
        yield ParameterChunk(slice(None), {"squared_norm_sum": squared_norm_sum}, self)

    def apply_gradient(
        self,
        parameters: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> None:
        squared_norm_sum = state["squared_norm_sum"].add_(gradient @ gradient)
        parameters.sub_(gradient, alpha=learning_rate / math.sqrt(squared_norm_sum))

    def compute_vjp(
        self,
        cotangent: Tensor,
        gradient: Tensor,
        state: OptimizerState,
        step_number: int,
        learning_rate: float,
    ) -> Tensor:
        squared_norm_sum = float(state["squared_norm_sum"])
        return cotangent.sub(gradient, alpha=float(gradient @ cotangent) / squared_norm_sum).mul_(
            -learning_rate / math.sqrt(squared_norm_sum)
        )

    def estimate_max_step_norm(self, parameter_count: int, gradient_norm: float) -> float:
        return self.peak_lr


# The server optimizer of FedAvg: the new model is the weighted average of the clients' models.
AVERAGING = Sgd(lr=1, schedule="constant", warmup=0)
