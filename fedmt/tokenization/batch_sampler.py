"""Length-bucketed batches of tokenized sentence pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fedmt.config.schema import BatchSize
from fedmt.core.seeds import derive_seed
from fedmt.errors import FedmtError
from fedmt.tokenization.token_sequences import TokenSequences

TokenIds = NDArray[np.integer]


@dataclass(frozen=True)
class SpecialTokenTemplate:
    """The special tokens that a model expects around one language's sentences."""

    input_prefix: tuple[int, ...]
    input_suffix: tuple[int, ...]
    decoder_prefix: tuple[int, ...]  # forced at the start of an output, not predicted
    eos_id: int


@dataclass(frozen=True)
class Batch:
    template: SpecialTokenTemplate
    inputs: Sequence[TokenIds]
    outputs: Sequence[TokenIds]


class BatchSampler:
    """An infinite sequence of batches. Any process can compute the batch at an index from the seed alone."""

    def __init__(
        self,
        inputs: TokenSequences,
        outputs: TokenSequences,
        template: SpecialTokenTemplate,
        batch_size: BatchSize,
        seed: int,
        max_sequence_length: int,
    ) -> None:
        self._inputs, self._outputs, self._template, self._seed = inputs, outputs, template, seed
        lengths = np.maximum(np.diff(inputs.offsets), np.diff(outputs.offsets))
        self._usable_rows = np.flatnonzero(lengths <= max_sequence_length)
        self._lengths, self.pair_count = lengths[self._usable_rows] + 1, len(self._usable_rows)
        if not self.pair_count:
            raise FedmtError(
                f"every pair is longer than the model's limit of {max_sequence_length:,} tokens: "
                "split the text into sentences"
            )
        self._spans = split_into_batches(np.sort(self._lengths), batch_size)
        self._cached_epoch: tuple[int, TokenIds, TokenIds] | None = None

    def __len__(self) -> int:
        """The number of batches per epoch."""
        return len(self._spans)

    def __iter__(self) -> Iterator[Batch]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Batch:
        epoch, index_in_epoch = divmod(index, len(self))
        rows, batch_order = self._shuffle_epoch(epoch)
        batch_rows = rows[self._spans[batch_order[index_in_epoch]]]
        return Batch(
            self._template, self._inputs.select_rows(batch_rows), self._outputs.select_rows(batch_rows)
        )

    def _shuffle_epoch(self, epoch: int) -> tuple[TokenIds, TokenIds]:
        # Read once: another thread may be in another epoch.
        cached = self._cached_epoch
        if cached is None or cached[0] != epoch:
            generator = np.random.default_rng(derive_seed(self._seed, epoch))
            # Jitter the lengths, so that the composition of batches changes between epochs.
            rows = self._usable_rows[
                np.argsort(self._lengths * generator.uniform(0.85, 1.15, self.pair_count))
            ]
            self._cached_epoch = cached = (epoch, rows, generator.permutation(len(self)))
        return cached[1:]


def split_into_batches(ascending_lengths: TokenIds, batch_size: BatchSize) -> list[slice]:
    """Spans of nearly equal size, so that there is no small last batch with a noisy gradient."""
    costs = np.ones_like(ascending_lengths) if batch_size.sentences else ascending_lengths
    cumulative_costs = np.cumsum(costs, dtype=np.int64)
    batch_count = -(-int(cumulative_costs[-1]) // (batch_size.sentences or batch_size.tokens))
    boundaries = np.searchsorted(
        cumulative_costs, np.arange(batch_count + 1) * cumulative_costs[-1] // batch_count, side="right"
    )
    return [slice(start, end) for start, end in pairwise(np.unique(boundaries).tolist())]
