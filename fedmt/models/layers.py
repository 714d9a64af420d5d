"""Layers and loss functions that compute nothing for padding positions."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedmt.tokenization.batch_sampler import TokenIds

# The CPU backend compiles a matrix kernel per shape, so token counts are rounded up to this multiple.
_TOKEN_COUNT_MULTIPLE = 32
# A narrower softmax is not vectorized, and is ten times slower.
_MIN_SOFTMAX_WIDTH = 16
_MASK_VALUE = -1e9


def pad_sequences(
    sequences: Sequence[TokenIds], prefix: Sequence[int], suffix: Sequence[int], min_length: int = 0
) -> tuple[TokenIds, NDArray[np.bool]]:
    """A padded batch of `prefix + sequence + suffix`, and a mask that is false at padding."""
    lengths = np.fromiter(map(len, sequences), np.int64) + len(prefix)
    columns = np.arange(max(int(lengths.max()) + len(suffix), min_length))
    ids = np.zeros((len(lengths), len(columns)), np.int64)
    ids[:, : len(prefix)] = prefix
    ids[(columns >= len(prefix)) & (columns < lengths[:, None])] = np.concatenate(sequences)
    ids[np.arange(len(lengths))[:, None], lengths[:, None] + np.arange(len(suffix))] = suffix
    return ids, columns < lengths[:, None] + len(suffix)


class PackedSequences:
    """Concatenated sequences, followed by a few filler tokens. Only attention uses a padded batch.

    Fillers map to a padding position, and padding positions to a filler. Neither affects the loss, so
    their gradients are zero, and the backward pass of each gather is the inverse gather.
    """

    def __init__(
        self,
        sequences: Sequence[TokenIds],
        prefix: Sequence[int],
        suffix: Sequence[int],
        head_count: int,
        device: torch.device,
    ) -> None:
        min_length = min(map(len, sequences)) + len(prefix) + len(suffix)
        ids, token_mask = pad_sequences(sequences, prefix, suffix, max(min_length + 1, _MIN_SOFTMAX_WIDTH))
        self.sequence_count, self.padded_length = ids.shape
        self._head_count, self._device = head_count, device
        token_indices = np.flatnonzero(token_mask)
        self.token_count = len(token_indices)
        self._packed_indices = np.full(token_mask.size, self.token_count)
        self._packed_indices[token_indices] = np.arange(self.token_count)
        filler_count = _TOKEN_COUNT_MULTIPLE - self.token_count % _TOKEN_COUNT_MULTIPLE
        self._padded_indices = np.append(token_indices, np.full(filler_count, token_mask.argmin()))
        self.ids = self._create_tensor(ids.ravel()[self._padded_indices])
        self.positions = self._create_tensor(self._padded_indices % self.padded_length)
        additive_mask = np.where(token_mask, np.float32(0), np.float32(_MASK_VALUE))
        self.mask = self._create_tensor(additive_mask.repeat(head_count, 0)[:, None])
        self._gather_indices: dict[int, tuple[Tensor, Tensor]] = {}

    def pad_projections(self, packed: Tensor, projection_count: int) -> tuple[Tensor, ...]:
        """Split fused projections, each into the shape (sequences * heads, positions, features)."""
        to_padded, to_packed = self._get_gather_indices(projection_count)
        # In float32, since the CPU backend would compile bfloat16 kernels for every sequence length.
        padded = _gather_rows(packed.view(len(to_packed), -1), to_padded, to_packed, torch.float32)
        row_count = self.sequence_count * self._head_count
        return padded.view(projection_count, row_count, self.padded_length, -1).unbind()

    def remove_padding(self, padded: Tensor, like: Tensor) -> Tensor:
        to_padded, to_packed = self._get_gather_indices(1)
        return _gather_rows(padded.view(len(to_padded), -1), to_packed, to_padded, like.dtype).view(
            like.shape
        )

    def _get_gather_indices(self, projection_count: int) -> tuple[Tensor, Tensor]:
        """The source index of each head's features, for padding and for packing."""
        if projection_count not in self._gather_indices:
            head_count, length = self._head_count, self.padded_length
            projection, head = np.arange(projection_count)[:, None], np.arange(head_count)
            head_offsets = (projection * head_count + head).reshape(projection_count, 1, head_count, 1)
            packed_indices = self._packed_indices.reshape(self.sequence_count, 1, length)
            to_padded = packed_indices * projection_count * head_count + head_offsets
            row, column = np.divmod(self._padded_indices, length)
            row_offsets = (projection * self.sequence_count * head_count + head) * length
            to_packed = (row * head_count * length + column)[:, None, None] + row_offsets
            self._gather_indices[projection_count] = (
                self._create_tensor(to_padded.ravel()),
                self._create_tensor(to_packed.ravel()),
            )
        return self._gather_indices[projection_count]

    def _create_tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(array).to(self._device)


class _GatherRows(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, rows: Tensor, indices: Tensor, inverse_indices: Tensor, dtype: torch.dtype
    ) -> Tensor:
        context.inverse_indices, context.dtype = inverse_indices, rows.dtype
        return rows.index_select(0, indices).to(dtype)

    @staticmethod
    def backward(context: Any, *grad_outputs: Tensor) -> tuple[Tensor, None, None, None]:
        return grad_outputs[0].to(context.dtype).index_select(0, context.inverse_indices), None, None, None


_gather_rows: Callable[[Tensor, Tensor, Tensor, torch.dtype], Tensor] = _GatherRows.apply


def compute_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """On short sequences, batched matrix products take a third of the time of PyTorch's fused attention."""
    return mask.baddbmm(queries, keys.mT, alpha=queries.shape[2] ** -0.5).softmax(2).bmm(values)


def build_causal_mask(length: int, device: torch.device) -> Tensor:
    return torch.full((length, length), _MASK_VALUE, device=device).triu_(1)


class Dropout:
    """Each mask is a slice of one cached random mask at a random offset, so sampling takes constant time."""

    def __init__(self, rate: float = 0, seed: int | None = None, word_rate: float = 0) -> None:
        self._rate = 0 if seed is None else rate
        self._word_rate = 0 if seed is None else word_rate
        self._random = Random(seed or 0)

    def __call__(self, values: Tensor) -> Tensor:
        return values * self._sample_mask(values) if self._rate else values

    def add_to_residual(self, residual: Tensor, values: Tensor) -> Tensor:
        return residual.addcmul(values, self._sample_mask(values)) if self._rate else residual + values

    def drop_words(self, sequences: PackedSequences, replacement_id: int) -> Tensor:
        """The token IDs with some replaced. A sequence's first token is its language tag, and is kept."""
        if not self._word_rate:
            return sequences.ids
        samples = np.random.default_rng(self._random.getrandbits(64)).random(len(sequences.ids))
        is_dropped = torch.from_numpy(samples < self._word_rate).to(sequences.ids.device)
        return sequences.ids.masked_fill(is_dropped & (sequences.positions > 0), replacement_id)

    def _sample_mask(self, like: Tensor) -> Tensor:
        size = like.numel()
        table = _build_mask_table(max(2**19, 2 << size.bit_length()), self._rate, like.dtype, like.device)
        offset = self._random.randrange(len(table) - size)
        return table[offset : offset + size].view(like.shape)


@lru_cache(maxsize=16)
def _build_mask_table(size: int, rate: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    keep_mask = torch.rand(size, generator=torch.Generator().manual_seed(0)) >= rate
    return (keep_mask / (1 - rate)).to(device, dtype)


@lru_cache(maxsize=16)
def build_position_table(length: int, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """M2M100's sinusoidal position embeddings, whose first position is 2."""
    with torch.inference_mode(False):
        frequencies = torch.exp(torch.arange(width // 2) * -(math.log(10_000) / (width // 2 - 1)))
        angles = torch.arange(2, length + 2)[:, None] * frequencies
        return torch.cat([angles.sin(), angles.cos()], dim=1).to(device, dtype)


class _SmoothedCrossEntropy(torch.autograd.Function):
    """The mean loss of the first `len(labels)` rows. It overwrites `logits` in place."""

    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        context.buffer, context.smoothing = logits.detach(), smoothing
        label_indices = torch.arange(len(labels), device=labels.device) * logits.shape[1] + labels
        context.label_indices = label_indices
        rows = context.buffer[: len(labels)]
        margin = rows.take(label_indices).float().mean() - rows.sum() / rows.numel() if smoothing else 0
        # Probabilities, unlike their logarithms, keep their relative precision in bfloat16.
        torch.softmax(rows, dim=1, out=rows)
        context.label_probabilities = rows.take(label_indices).float()
        loss: Tensor = smoothing * margin - context.label_probabilities.clamp_min(1e-37).log().mean()
        return loss

    @staticmethod
    def backward(context: Any, *grad_outputs: Tensor) -> tuple[Tensor, None, None]:
        gradient, label_count = context.buffer, len(context.label_indices)
        scale, uniform_mass = float(grad_outputs[0]) / label_count, context.smoothing / gradient.shape[1]
        rows = gradient[:label_count].sub_(uniform_mass).mul_(scale)
        label_gradients = (context.label_probabilities - 1 + context.smoothing - uniform_mass) * scale
        rows.put_(context.label_indices, label_gradients.to(rows))
        gradient[label_count:] = 0
        context.buffer = None
        return gradient, None, None


compute_smoothed_cross_entropy: Callable[[Tensor, Tensor, float], Tensor] = _SmoothedCrossEntropy.apply
