"""The interfaces that every translation model implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

import torch
from torch import Tensor, nn

from fedmt.models.flat_parameters import get_trainable_parameters
from fedmt.tokenization.batch_sampler import Batch, SpecialTokenTemplate, TokenIds


class Decoder(Protocol):
    """The incremental decoding state of a batch, with the same number of rows (beams) per input."""

    def decode_step(self, tokens: Tensor) -> Tensor:
        """The logits of the next token, given each row's last token."""

    def reorder_cache(self, input_indices: Tensor, row_indices: Tensor) -> None:
        """Keep only the inputs at `input_indices`, and continue from the rows at `row_indices`."""


class TranslationModel(nn.Module, ABC):
    @abstractmethod
    def compute_loss(self, batch: Batch, dropout_seed: int | None = None) -> tuple[Tensor, int]:
        """The mean loss of the output tokens, and the token count.

        With a `dropout_seed`, it is the training loss, with dropout and label smoothing.
        """

    @abstractmethod
    def create_decoder(self, template: SpecialTokenTemplate, inputs: Sequence[TokenIds]) -> Decoder:
        """A decoder whose first step takes the last token of `template.decoder_prefix`."""

    @abstractmethod
    def is_inner(self, parameter_name: str) -> bool:
        """Whether the parameter is frozen when only the outer layers train."""

    def is_frozen_in_round(self, parameter_name: str, round_number: int) -> bool:
        """Whether local steps skip the parameter in this round, so that deltas average exactly."""
        return False

    def is_optional_in_parent(self, parameter_name: str) -> bool:
        """Whether a parent run's weights may lack the parameter, which then keeps its initial value."""
        return False

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, Tensor], parent_parameter_count: int | None = None) -> None:
        """Load exactly the trainable parameters, or raise ValueError.

        A parent run's `weights` may lack the rows of tokens added since, which keep their initial values.
        """
        parameters = get_trainable_parameters(self)
        if unexpected_names := weights.keys() - parameters.keys():
            raise ValueError(f"unexpected tensor {min(unexpected_names)}")
        for name, parameter in parameters.items():
            is_extensible = parent_parameter_count is not None and not self.is_inner(name)
            if name not in weights:
                if is_extensible and self.is_optional_in_parent(name):
                    continue
                raise ValueError(f"missing tensor {name}")
            value = weights[name]
            destination = parameter[: len(value)] if is_extensible and value.ndim == 2 else parameter
            if value.shape != destination.shape:
                raise ValueError(f"{name} has shape {list(value.shape)}, expected {list(parameter.shape)}")
            destination.copy_(value)
        if parent_parameter_count not in (None, parameter_count := sum(map(torch.numel, weights.values()))):
            raise ValueError(f"it has {parameter_count:,} parameters, expected {parent_parameter_count:,}")
