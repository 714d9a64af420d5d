"""Arithmetic on flat buffers that may take a large fraction of the machine's memory."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor, dtype

# In elements. On a CPU a chunk's temporaries fit in the cache; on a GPU it amortizes the kernel launches.
_CPU_CHUNK_SIZE, _GPU_CHUNK_SIZE = 2**18, 2**24


@dataclass(frozen=True)
class MatrixStack:
    """Matrices of the same shape that are contiguous in a flat buffer."""

    start: int
    count: int
    shape: tuple[int, int]
    precision: dtype  # of the model's matrix multiplications

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.count * math.prod(self.shape))

    def split_stack(self, buffer: Tensor) -> list[MatrixStack]:
        """Split into stacks of about one chunk each."""
        matrix_size = math.prod(self.shape)
        matrices_per_chunk = max(1, _get_chunk_size(buffer) // matrix_size)
        return [
            replace(
                self,
                start=self.start + index * matrix_size,
                count=min(matrices_per_chunk, self.count - index),
            )
            for index in range(0, self.count, matrices_per_chunk)
        ]


def split_into_chunks(buffer: Tensor, span: slice = slice(None)) -> list[slice]:
    """Processing chunk by chunk avoids temporaries as large as the buffer."""
    chunk_size, (start, stop, _) = _get_chunk_size(buffer), span.indices(len(buffer))
    return [slice(offset, min(offset + chunk_size, stop)) for offset in range(start, stop, chunk_size)]


def _get_chunk_size(buffer: Tensor) -> int:
    return _CPU_CHUNK_SIZE if buffer.is_cpu else _GPU_CHUNK_SIZE


def upcast_to_float32(values: Tensor) -> Tensor:
    """Return `values` itself if it already has at least single precision."""
    return values.float() if values.element_size() < 4 else values


def compute_norm(vector: Tensor) -> float:
    chunks = (upcast_to_float32(vector[span]) for span in split_into_chunks(vector))
    return math.sqrt(sum(float(chunk @ chunk) for chunk in chunks))


def clip_norm(vector: Tensor, max_norm: float) -> Tensor:
    norm = compute_norm(vector)
    return vector.mul_(max_norm / norm) if norm > max_norm else vector
