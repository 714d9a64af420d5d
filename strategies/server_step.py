"""The server optimizer's step on a round's aggregated update, computed chunk by chunk."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from fedmt.compute.flat_tensors import MatrixStack, upcast_to_float32
from fedmt.strategies.optimizers import Optimizer, ParameterChunk

if TYPE_CHECKING:
    from torch import Tensor, dtype

    # A chunk's aggregated update, and its optimizer state after the step.
    type _ChunkResult = tuple[Tensor, dict[str, Tensor]]

# For a larger model, a lookahead's chunk results are recomputed instead of stored, to save memory.
_MAX_STORED_PARAMETERS = 2**25


class Lookahead(NamedTuple):
    """The outcome of a step that was not applied."""

    weights: Sequence[float]
    parameters: Tensor
    chunk_results: list[_ChunkResult | None]


@dataclass(frozen=True)
class ServerStep:
    updates: Sequence[Tensor]
    parameters: Tensor
    optimizer: Optimizer
    optimizer_state: dict[str, Tensor]
    step_number: int
    learning_rate: float
    matrix_stacks: Sequence[MatrixStack] = ()
    lookahead_dtype: dtype | None = None  # the model's precision, if that is lower than the parameters'
    parallel_map: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]] = map

    @cached_property
    def chunks(self) -> list[ParameterChunk]:
        return list(
            self.optimizer.split_parameters(self.parameters, self.optimizer_state, self.matrix_stacks)
        )

    def apply_step(self, weights: Sequence[float]) -> None:
        """Update `parameters` and `optimizer_state` in place."""

        def apply_to_chunk(index: int) -> None:
            span, state, _ = self.chunks[index]
            self._step_chunk(index, weights, self.parameters[span], state)

        self.map_chunks(apply_to_chunk)

    def compute_lookahead(self, weights: Sequence[float]) -> Lookahead:
        parameters = self.parameters.new_empty(self.parameters.shape, dtype=self.lookahead_dtype)

        def compute_chunk(index: int) -> _ChunkResult | None:
            parameters[self.chunks[index].span], result = self._step_chunk_copy(index, weights)
            return result if len(parameters) <= _MAX_STORED_PARAMETERS else None

        return Lookahead(weights, parameters, self.map_chunks(compute_chunk))

    def compute_chunk_vjp(self, lookahead: Lookahead, loss_gradient: Tensor, index: int) -> Tensor:
        """A chunk of the gradient by the aggregated update, given that by the lookahead's parameters."""
        span, _, chunk_optimizer = self.chunks[index]
        aggregated, state = (
            lookahead.chunk_results[index] or self._step_chunk_copy(index, lookahead.weights)[1]
        )
        return chunk_optimizer.compute_vjp(
            upcast_to_float32(loss_gradient[span]), aggregated, state, self.step_number, self.learning_rate
        )

    def project_updates(self, get_chunk: Callable[[int], Tensor]) -> list[float]:
        """Each update's dot product with the vector whose chunks `get_chunk` returns."""

        def project_chunk(index: int) -> list[float]:
            vector = get_chunk(index)
            return [float(update @ vector) for update in self._slice_updates(index)]

        return [sum(products) for products in zip(*self.map_chunks(project_chunk), strict=True)]

    def map_chunks(self, function: Callable[[int], Any]) -> list[Any]:
        return list(self.parallel_map(function, range(len(self.chunks))))

    def _step_chunk_copy(self, index: int, weights: Sequence[float]) -> tuple[Tensor, _ChunkResult]:
        span, state, _ = self.chunks[index]
        values, state = self.parameters[span].clone(), {name: value.clone() for name, value in state.items()}
        return values, (self._step_chunk(index, weights, values, state), state)

    def _step_chunk(
        self, index: int, weights: Sequence[float], values: Tensor, state: dict[str, Tensor]
    ) -> Tensor:
        """Update `values` and `state` in place, and return the aggregated update."""
        updates = self._slice_updates(index)
        aggregated = next(updates) * weights[0]
        for update, weight in zip(updates, weights[1:], strict=True):
            aggregated.add_(update, alpha=weight)
        _, _, chunk_optimizer = self.chunks[index]
        chunk_optimizer.step_chunk(values, aggregated, state, self.step_number, self.learning_rate)
        return aggregated

    def _slice_updates(self, index: int) -> Iterator[Tensor]:
        return (upcast_to_float32(update[self.chunks[index].span]) for update in self.updates)
